/* What `explain`, `scan` and `deletes` read of a target. They never open its sink, so they fence nobody. */
import { childName } from '../children/names.js';
import { readMeta } from '../core/checkpoint/codec.js';
import { Store } from '../core/checkpoint/store.js';
import type { Sink } from '../core/contracts/sink.js';
import { printError } from './output.js';
import type { Selection, Target } from './target.js';
import { within } from './time-flags.js';

export interface MirrorFlags extends Selection {
  readonly json?: true;
  readonly timeout: number;
}

export async function readStore(sink: Sink<never>, timeout: number): Promise<Store<never>> {
  const store = new Store(sink, 1);
  await within(timeout, sink.name, store.read());
  readMeta(store.state);
  return store;
}

/** The stores of these children of a stream. A module that exports only the round's sink gives no way to them. */
export async function* readChildren(
  { from }: Target,
  ids: Iterable<string>,
  timeout: number,
): AsyncIterable<[child: string, store: Store<never>]> {
  if (!from) return;
  for (const id of ids) yield [id, await readStore(from.stream.sinkFor(childName(from.name, id)), timeout)];
}

export function warnIfRequestFenced(sink: Sink<never>): void {
  if (!sink.storeRequest)
    printError('This sink has no storeRequest(), so a running sync was fenced, and must be started again.');
}
