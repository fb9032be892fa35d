import { RecordEntry } from '../../core/contracts/entry.js';
import { joinJson } from '../../core/contracts/join-json.js';
import type { Commit, Entry } from '../../core/contracts/sink.js';
import type { Argument } from './client.js';
import { STATE_FIELD_PREFIX } from './sink-scripts.js';

const TERMINATOR = '\x1e';

/** From about this many bytes, splitting a record off in Lua costs Redis more than an argument costs the client. */
const MIN_OWN_ARGUMENT = 1024;

/** The entries' JSON: a large record that is still the API's bytes as it is, and each run of others joined. */
function dataArguments(entries: readonly Entry[]): Buffer[] {
  const data: Buffer[] = [];
  let start = 0;
  entries.forEach((entry, at) => {
    const raw = RecordEntry.rawOf(entry);
    if (!raw || raw.end - raw.start < MIN_OWN_ARGUMENT) return;
    if (start < at) data.push(joinJson(entries.slice(start, at), TERMINATOR));
    data.push(raw.bytes);
    start = at + 1;
  });
  if (start < entries.length) data.push(joinJson(entries.slice(start), TERMINATOR));
  return data;
}

/** The arguments of `COMMIT`. */
export function commitArguments(
  epoch: string,
  token: string,
  output: string,
  { id, parent, entries, deletes = [], state, index = new Map() }: Commit,
): Argument[] {
  const data = dataArguments(entries);
  const keys = JSON.stringify(entries.map((entry) => entry.key.toWellFormed()));
  const gone = JSON.stringify(deletes.map((one) => [one.position, one.id.toWellFormed(), one.key.toWellFormed()]));
  const rows = JSON.stringify([[...index.keys()], [...index.values()]]);
  const set: string[] = [];
  const deleted: string[] = [];
  for (const [key, value] of state) {
    if (value === null) deleted.push(STATE_FIELD_PREFIX + key);
    else set.push(STATE_FIELD_PREFIX + key, value);
  }
  const [dataCount, setCount] = [String(data.length), String(set.length / 2)];
  const head: Argument[] = [epoch, token, id, parent ?? '', dataCount, keys, setCount, output, gone, rows];
  return head.concat(data, set, deleted);
}
