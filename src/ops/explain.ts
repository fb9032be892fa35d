/* Answers "why is this record not in my table?" from what a sink stores. It makes no request to the API. */
import { backfillStatus } from '../backfill/plan.js';
import { readMeta } from '../core/checkpoint/codec.js';
import { type IndexRow, decodeRow, indexKey, isLive } from '../core/checkpoint/index-row.js';
import { type Mirror, readMirror } from '../core/checkpoint/mirror.js';
import { readWarnings } from '../core/checkpoint/open-warnings.js';
import type { Store } from '../core/checkpoint/store.js';
import { readWalk } from '../core/checkpoint/walk.js';
import { readMark } from '../core/checkpoint/watermark.js';
import { SeenVersions } from '../core/dedupe/seen.js';
import { markProgress } from '../core/engine/progress.js';
import { describeHold } from '../core/reconcile/holds.js';
import { parentIds } from '../core/values/ids.js';
import { formatPoint } from '../core/values/time.js';
import { type DeadLetter, readHeld } from './dead-letters.js';
import { mirrorStatus } from './mirror-status.js';

/** `not-seen` means that the index has no such id, and `unknown` that there is no evidence either way. */
export type RecordStatus = 'delivered' | 'dead-letter' | 'missed' | 'held' | 'deleted' | 'not-seen' | 'unknown';

export interface Explanation {
  readonly id: string;
  /** The sink's name. */
  readonly name: string;
  readonly status: RecordStatus;
  /** The time of the latest version that the sync has passed on. */
  readonly time: string | number | undefined;
  /** When that version, or its delete, was delivered, as an ISO time to the second. Only an index stores it. */
  readonly deliveredAt?: string | undefined;
  /** The ids of its dead letters. */
  readonly deadLetters: readonly string[];
  /** Sentences that say what is known. */
  readonly facts: readonly string[];
  /** What to do. */
  readonly next: string;
}

type Diagnosis = Pick<Explanation, 'status' | 'facts' | 'next'> & Partial<Pick<Explanation, 'time' | 'deliveredAt'>>;
type LoadedStore = Pick<Store, 'name' | 'state' | 'requests' | 'index'>;

const IF_ABSENT =
  'If it is not there, a later operator such as filterRecords dropped it, its dead letter was discarded, or something else removed it. The sync sends it again only when it changes, or after "pagesync reset".';

function timeOf({ state }: LoadedStore, ticks: bigint | undefined): string | number | undefined {
  const scale = readMark(state)?.scale ?? 'time';
  return ticks === undefined ? undefined : formatPoint({ scale, ticks });
}

function describeVersion(time: string | number | undefined): string {
  return time === undefined ? 'Its latest version' : `Its version of ${time}`;
}

function deliveryTime({ status, deliveredAt }: IndexRow): string | undefined {
  const wasSent = deliveredAt !== undefined && (status === 'live' || status === 'deleted');
  return wasSent ? new Date(deliveredAt).toJSON() : undefined;
}

function wasDelivered(row: IndexRow): string {
  const at = deliveryTime(row);
  return at === undefined ? 'was delivered' : `was delivered at ${at}`;
}

function lastScanText({ lastScan }: Mirror): string {
  if (!lastScan) return 'No scan has ended yet.';
  const doubt = lastScan.doubt === undefined ? '' : `, and raised ${lastScan.doubt}, so it may have left rows out`;
  return `The last whole read of the list ended at ${new Date(lastScan.endedAt).toJSON()}${doubt}.`;
}

function whenNotIndexed(mirror: Mirror): Diagnosis {
  const facts = ['No record with this id has reached reconcile.'];
  if (mirror.filling) {
    const next = 'Let the sync finish its first walk.';
    return { status: 'not-seen', facts: [...facts, 'The walk that fills the index has not ended.'], next };
  }
  facts.push(lastScanText(mirror));
  if (mirror.since) facts.push(`Rows from before ${formatPoint(mirror.since)} are not read.`);
  const next =
    'Check the spelling of the id. If the API lists it, run "pagesync scan". If a scan does not bring it, the source\'s query or a filterRecords leaves it out.';
  return { status: 'not-seen', facts, next };
}

function whenDeleted(row: IndexRow): Diagnosis {
  if (row.status === 'moved') {
    const facts = ['It has left this list, and was not deleted, since the child of another parent has the same id.'];
    return { status: 'unknown', facts, next: "Ask under that child's name." };
  }
  const fact =
    row.status === 'learned-deleted'
      ? 'The API listed it as deleted when reconcile was added, and that delete was taken as delivered.'
      : `Its delete ${wasDelivered(row)}, because the API announced it or scans did not find the record.`;
  const next = 'If the API lists it again, a poll or the next scan restores it: run "pagesync scan".';
  return { status: 'deleted', facts: [fact], next };
}

function whenAbsent(row: IndexRow, mirror: Mirror, source: LoadedStore, delivered: string): Diagnosis {
  if (row.dueSince > 0 && mirror.hold) {
    const next = mirrorStatus(source)?.held?.released
      ? 'Its delete has been released. Run "pagesync scan" to have it delivered now.'
      : 'Check that the rows of "pagesync deletes list" are really gone, then run "pagesync deletes release --yes".';
    return { status: 'held', facts: [delivered, 'Its delete is held.', describeHold(mirror.hold)], next };
  }
  const { misses, confirms } = mirror.rules;
  const rule = confirms ? 'confirm decides whether it is gone' : `it is deleted once ${misses} in a row have missed it`;
  const missed = `It was absent from the last ${row.misses === 1 ? 'scan' : `${row.misses} scans`}, and ${rule}.`;
  return { status: 'missed', facts: [delivered, missed], next: 'Wait for the next scan, or run "pagesync scan".' };
}

function fromRow(row: IndexRow, mirror: Mirror, source: LoadedStore): Diagnosis {
  const time = timeOf(source, row.time);
  if (row.status === 'rejected' || row.status === 'parent') {
    const next =
      'Its dead letter was replayed or discarded. It is read again when it changes, or after "pagesync reset".';
    return { status: 'unknown', time, facts: [`${describeVersion(time)} was set aside before reconcile.`], next };
  }
  if (!isLive(row)) return { ...whenDeleted(row), time };
  const delivered = {
    learned: `${describeVersion(time)} was in the list when reconcile was added, and was taken as delivered without being sent.`,
    adopted: 'It was in the table when adopt read that, and no scan has met it since.',
    live: `${describeVersion(time)} ${wasDelivered(row)}, as change number ${row.revision}.`,
  }[row.status as 'learned' | 'adopted' | 'live'];
  if (row.misses + row.dueSince > 0) return { ...whenAbsent(row, mirror, source, delivered), time };
  const facts = [delivered];
  if (row.generation < mirror.generation) facts.push('That was before the last reset or change of ignore.');
  if (row.older > 0) facts.push(`The API shows an older time, which wins after ${mirror.rules.misses} scans in a row.`);
  facts.push(lastScanText(mirror));
  if (row.status === 'learned')
    return { status: 'unknown', time, facts, next: 'If it is not there, run "pagesync reset".' };
  return { status: 'delivered', time, facts, next: `If it is out of date, run "pagesync scan". ${IF_ABSENT}` };
}

/** What follows the id in a version's key. */
const VERSION = /^(?:@(-?\d+))?(?:#[\w-]{22})?(?:~[\d.]+)?$/;

/** Without an index, only the versions above the floor are remembered. */
function fromVersions(id: string, source: LoadedStore): Diagnosis {
  const { state } = source;
  const versions = new SeenVersions(state)
    .keysStartingWith(id)
    .flatMap((key) => [VERSION.exec(key.slice(id.length))].filter((match) => match !== null));
  const facts = ['This sync has no index, so it remembers only the versions above its floor.'];
  if (versions.length > 0) {
    const ticks = versions.flatMap(([, text]) => (text === undefined ? [] : [BigInt(text)]));
    const time = timeOf(source, ticks.toSorted((a, b) => Number(a - b)).at(-1));
    const passed = `${describeVersion(time)} passed dedupeByWatermark, and its page was committed.`;
    return { status: 'delivered', time, facts: [passed, ...facts], next: IF_ABSENT };
  }
  const { floor, watermark } = markProgress(readMark(state));
  if (floor !== undefined)
    facts.push(`It has no version from ${floor} on. One from before that was either delivered, or missed for good.`);
  if (watermark !== undefined) facts.push(`The latest time that has been read is ${watermark}.`);
  if (readWalk(state)?.stage !== 'done') facts.push('The latest walk has not ended.');
  const again = floor === undefined ? '"pagesync reset"' : '"pagesync reset --to" with a time before the record\'s';
  const next = `If it is new, wait for the next poll. Otherwise run ${again}. Add reconcile to the pipeline to find missed rows by itself, and to get exact answers here.`;
  return { status: 'unknown', facts, next };
}

function fromLetter({ id, op, at, cause, refusedBy }: DeadLetter): Diagnosis {
  return {
    status: 'dead-letter',
    facts: [`The ${refusedBy} refused ${op ? 'its delete' : 'it'} at ${at}, and it is the dead letter ${id}: ${cause}`],
    next: `Fix the cause, then run "pagesync dead-letters replay" with the id ${id}.`,
  };
}

/** What concerns every record of the sync. */
function generalFacts(source: LoadedStore): string[] {
  const facts = readWarnings(source.state).map(({ code }) => `The warning ${code} is open: see "pagesync status".`);
  if (backfillStatus(source.state)?.done === false)
    facts.push('A backfill is unfinished, and its slices are not searched.');
  if (mirrorStatus(source)?.outdated)
    facts.push('Walks have run without reconcile since, so its index is out of date.');
  return facts;
}

async function fromState(id: string, source: LoadedStore): Promise<Diagnosis> {
  const mirror = readMirror(source.state);
  if (!mirror) return fromVersions(id, source);
  const key = indexKey(id);
  const [value] = await source.index.get([key]);
  if (value === undefined) return whenNotIndexed(mirror);
  const row = decodeRow(key, value);
  return { ...fromRow(row, mirror, source), deliveredAt: deliveryTime(row) };
}

/** Explains one id, from a store that has been read. */
export async function explainRecord(source: LoadedStore, id: string): Promise<Explanation> {
  const { name, state } = source;
  if (!readMeta(state)) {
    const facts = [`Nothing has been committed under the name ${JSON.stringify(name)}.`];
    return { id, name, status: 'not-seen', time: undefined, deadLetters: [], facts, next: 'Run the sync.' };
  }
  const ids = [id, ...parentIds(id)];
  const held = readHeld(state).map(({ letter }) => letter);
  const letters = held.filter(({ recordId }) => recordId !== undefined && ids.includes(recordId));
  const open = letters.findLast(({ superseded }) => !superseded);
  const finding: Diagnosis = open ? { ...fromLetter(open), time: open.time } : await fromState(id, source);
  const { status, time, deliveredAt, facts, next } = finding;
  const nameless = held.filter(({ recordId }) => recordId === undefined).length;
  const more = [
    ...letters
      .filter(({ superseded }) => superseded)
      .map((old) => `The dead letter ${old.id} is of a version that has been superseded.`),
    ...(nameless > 0 && !open
      ? [`${nameless} dead letter(s) have no known id: see "pagesync dead-letters list".`]
      : []),
    ...generalFacts(source),
  ];
  const deadLetters = letters.map((letter) => letter.id);
  return { id, name, status, time, deliveredAt, deadLetters, facts: [...facts, ...more], next };
}
