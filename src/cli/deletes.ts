import { Command } from 'commander';
import { mirroredChildren, readRoundMirror } from '../children/round-mirror.js';
import { listLive } from '../core/checkpoint/list-index.js';
import { readMirror } from '../core/checkpoint/mirror.js';
import type { Store } from '../core/checkpoint/store.js';
import type { SinkIndex } from '../core/contracts/mirror.js';
import { describeHold } from '../core/reconcile/holds.js';
import { mirrorStatus } from '../ops/mirror-status.js';
import { releaseDeletes } from '../ops/mirror.js';
import { EXIT } from './exit.js';
import { type MirrorFlags, readChildren, readStore, warnIfRequestFenced } from './mirror-target.js';
import { count, print, printError, printJson } from './output.js';
import { type Target, streamCommand, withTarget, writeTo } from './target.js';
import { timeoutOption, within } from './time-flags.js';

const ROWS_PER_READ = 5000;
const IDS_SHOWN = 100;

interface HeldId {
  readonly id: string;
  readonly child?: string | undefined;
}

async function heldIds(store: Store<never>, timeout: number): Promise<string[]> {
  if (!readMirror(store.state)?.hold) return [];
  const list: SinkIndex['list'] = (cursor, limit) => within(timeout, store.name, store.index.list(cursor, limit));
  return [...(await listLive({ list }, ROWS_PER_READ, (row) => row.dueSince > 0)).keys()];
}

async function allHeldIds(target: Target, store: Store<never>, timeout: number): Promise<HeldId[]> {
  const all: HeldId[] = (await heldIds(store, timeout)).map((id) => ({ id }));
  const children = readRoundMirror(store.state)?.hold ? mirroredChildren(store.state) : [];
  for await (const [child, own] of readChildren(target, children, timeout))
    for (const id of await heldIds(own, timeout)) all.push({ id, child });
  return all;
}

/** What is held and why. */
function describeHeld(store: Store<never>): string[] {
  const name = JSON.stringify(store.name);
  const mirror = mirrorStatus(store);
  if (!mirror?.held) return [`${name} holds no deletes${mirror ? '' : ', and has no index of reconcile'}.`];
  const { held, liveIds } = mirror;
  const why = held.released
    ? 'They are released: the next scan deletes those that are still absent.'
    : describeHold({ ...held, live: liveIds });
  return [`${name} has held ${count(held.count, 'delete')} since ${held.since}.`, why];
}

function listCommand(): Command {
  return streamCommand('list')
    .description('show which deletes are held, and why; changes nothing')
    .option('--json', 'print one JSON object, with every id')
    .addOption(timeoutOption())
    .action((path: string, { json, timeout, ...selection }: MirrorFlags) =>
      withTarget(path, selection, async (target) => {
        const store = await readStore(target.sink, timeout);
        const deletes = await allHeldIds(target, store, timeout);
        if (json) return printJson({ name: store.name, count: 0, ...mirrorStatus(store)?.held, deletes });
        print(...describeHeld(store));
        for (const { id, child } of deletes.slice(0, IDS_SHOWN))
          print(child === undefined ? `  ${id}` : `  ${id} (child ${child})`);
        if (deletes.length > IDS_SHOWN) print(`  and ${deletes.length - IDS_SHOWN} more; --json has them all`);
      }),
    );
}

function releaseCommand(): Command {
  return streamCommand('release')
    .description('let the next scan deliver the deletes that are held now; a running sync goes on')
    .option('-y, --yes', 'do it; without this, only say what would happen')
    .option('--json', 'print one JSON object')
    .addOption(timeoutOption())
    .action((path: string, { yes, json, timeout, ...selection }: MirrorFlags & { readonly yes?: true }) =>
      withTarget(path, selection, async (target) => {
        const store = await readStore(target.sink, timeout);
        const held = mirrorStatus(store)?.held?.count ?? 0;
        const { released } = yes && held > 0 ? await writeTo(target, releaseDeletes) : { released: 0 };
        const effect = 'The next scan deletes those that are still absent; "pagesync scan" makes it due now.';
        if (json) printJson({ name: store.name, held, released });
        else if (released > 0) print(`Released ${count(released, 'delete')}. ${effect}`);
        else if (yes || held === 0) print(`${JSON.stringify(store.name)} holds no deletes.`);
        else print(...describeHeld(store));
        if (released > 0) warnIfRequestFenced(target.sink);
        if (yes) return;
        printError('Nothing was changed. Add --yes to do it.');
        process.exitCode = EXIT.misconfigured;
      }),
    );
}

export function deletesCommand(): Command {
  return new Command('deletes')
    .description('list or release the deletes that reconcile holds')
    .addCommand(listCommand())
    .addCommand(releaseCommand());
}
