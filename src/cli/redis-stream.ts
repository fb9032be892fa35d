import { readWalk } from '../core/checkpoint/walk.js';
import { hasCode } from '../core/values/errors.js';
import { show } from '../core/values/show.js';
import { peek } from '../ops/read-state.js';
import {
  type StreamDeadLetter,
  type StreamReplayResult,
  discardStreamDeadLetters,
  isStreamLetterId,
  listStreamDeadLetters,
  replayStreamDeadLetters,
} from '../redis/dead-letters.js';
import { relayPosition } from '../redis/relay-position.js';
import { type GroupStatus, type ReaderStatus, type StreamStatus, readLag, readStreamStatus } from '../redis/status.js';
import { explained, readSummary } from '../redis/stream-summary.js';
import { type StreamLocation, locationOf } from '../sinks/redis/stream-location.js';
import type { Target } from './target.js';
import { columns, count, duration, printError, excerpt } from './output.js';

/*
 * What the commands show of the readers of a Redis stream: the consumer groups and relays of a module's `redisSink`,
 * and the module's own lag if its pipeline is a relay.
 */

export interface Readers extends Partial<Pick<StreamStatus, 'groups' | 'relays'>> {
  /** The module's own lag behind the stream that it relays. */
  readonly relay?: ReaderStatus;
}

/** A Redis user who may only write the stream can still run every command on the sync itself. */
async function unlessDenied<R>(read: Promise<R>): Promise<R | undefined> {
  try {
    return await read;
  } catch (error) {
    if (!hasCode(error, 'REQUEST_FAILED') || !error.message.includes('under ACL')) throw error;
    printError(`The stream's consumers are left out. ${error.message}`);
    return undefined;
  }
}

async function readRelay({ sink }: Target, { redis, stream }: StreamLocation): Promise<ReaderStatus> {
  const { id, count: read } = relayPosition(readWalk(await peek(sink)));
  const summary = await readSummary(redis, stream);
  const reader = { name: sink.name, delivered: id, read };
  return summary ? readLag(redis, stream, summary, reader) : { name: sink.name, lag: 0, lagMs: 0 };
}

export async function readReaders(module: Target): Promise<Readers> {
  const [written, relayed] = [locationOf(module.sink), locationOf(module.pipeline)];
  const status = written && (await unlessDenied(readStreamStatus(written.redis, { stream: written.stream })));
  const relay =
    relayed && (await unlessDenied(explained(`Could not read ${show(relayed.stream)}`, readRelay(module, relayed))));
  return { ...(status && { groups: status.groups, relays: status.relays }), ...(relay && { relay }) };
}

function describeLag({ lag, lagMs }: ReaderStatus): string {
  return lag === 0 ? '0' : `${lag.toLocaleString('en-US')} unread, the oldest from ${duration(lagMs)} ago`;
}

function describeGroup(group: GroupStatus): string[] {
  const { name, consumers, worker, pending, oldestPendingMs, lastError, deadLetters } = group;
  const age = oldestPendingMs === undefined ? '' : `, the oldest from ${duration(oldestPendingMs)} ago`;
  const rows = columns({
    lag: describeLag(group),
    pending: `${pending.toLocaleString('en-US')}${age}`,
    'last error': lastError,
    'dead letters': deadLetters,
    consumers: worker === undefined ? count(consumers, 'name') : `ordered, ${worker} is working`,
  });
  return ['', `group ${name}`, ...rows.map((row) => `  ${row}`)];
}

export function describeReaders({ groups = [], relays = [], relay }: Readers): string[] {
  return [
    ...groups.flatMap(describeGroup),
    ...[...relays, ...(relay ? [relay] : [])].flatMap((one) => ['', `relay ${one.name}`, `  lag  ${describeLag(one)}`]),
  ];
}

export function describeGroupLetter(letter: StreamDeadLetter): string[] {
  const { id, at, superseded, reason, fields, group, streamId, attempts } = letter;
  const record = fields.data ?? JSON.stringify(fields);
  const rows = columns({
    cause: reason,
    record: excerpt(record),
    entry: `${streamId}, set aside by the group ${group} after ${count(attempts, 'attempt')}`,
  });
  const note = superseded === false ? '' : superseded ? '  superseded' : '  may be superseded';
  return [`${id}  ${at}${note}`, ...rows.map((row) => `  ${row}`)];
}

/** Divides the ids of a command between the sync's letters and the groups'. `undefined` means all. */
export function splitIds(
  { sink }: Pick<Target, 'sink'>,
  ids: readonly string[] | undefined,
): { own: readonly string[] | undefined; ofGroups: readonly string[] | undefined } {
  if (!locationOf(sink)) return { own: ids, ofGroups: [] };
  return { own: ids?.filter((id) => !isStreamLetterId(id)), ofGroups: ids?.filter(isStreamLetterId) };
}

export async function listGroupLetters({ sink }: Pick<Target, 'sink'>): Promise<StreamDeadLetter[]> {
  const location = locationOf(sink);
  return (location && (await unlessDenied(listStreamDeadLetters(location.redis, { stream: location.stream })))) ?? [];
}

export async function replayGroupLetters(
  module: Pick<Target, 'sink'>,
  ids: readonly string[] | undefined,
  force: boolean | undefined,
): Promise<StreamReplayResult> {
  const location = locationOf(module.sink);
  if (!location || (ids ?? (await listGroupLetters(module))).length === 0) return { replayed: [], kept: [] };
  return replayStreamDeadLetters(location.redis, { stream: location.stream, ids, force });
}

export async function discardGroupLetters({ sink }: Pick<Target, 'sink'>, ids: readonly string[]): Promise<void> {
  const location = locationOf(sink);
  if (location && ids.length > 0) await discardStreamDeadLetters(location.redis, { stream: location.stream, ids });
}
