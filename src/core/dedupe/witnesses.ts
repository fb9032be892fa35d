import { crc32 } from 'node:zlib';
import { type StateReader, type StateWriter, decodeState, newerFormat } from '../checkpoint/codec.js';
import type { CheckpointKey } from '../checkpoint/keys.js';
import type { SeenVersion } from './seen.js';

export const WITNESSES_KEY: CheckpointKey = 'witnesses';

const FORMAT = 1;
/** The newest committed records, which one short query covers. */
export const NEWEST = 6;
/** Older ones, further and further apart, so that some outlast a bulk delete. */
const OLDER = 10;

/** A committed record that the API is expected to list again. Only a checksum of its id is kept. */
export interface Witness {
  readonly id: number;
  readonly time: bigint;
}

/** What control requests have shown of the API. */
interface Notes {
  /** Whether an operator before `dedupeByWatermark` makes the records, so that a raw response holds no witness. */
  mapped?: boolean | undefined;
  /** The latest `since` that the API has refused as too old, in ticks. */
  refusedSince?: string | undefined;
  /** The greatest age, in milliseconds, at which a witness has come back from a query with a `since`. */
  provenAge?: number | undefined;
  /** A settled record that came before the first witness of a control query, as `<id>:<time>`. It counts as one. */
  standIn?: string | undefined;
  /** The ids of a few future-dated records. They show that the list is the same, but not that `since` works. */
  future?: readonly number[] | undefined;
}

interface StoredWitnesses extends Notes {
  readonly v: number;
  /** `<id>:<time>` for each, joined by spaces. The first time is in ticks, and the others are how far they lie below it. */
  readonly list: string;
  /** The candidates of an unfinished walk, in the same form. Newest first, its last run reads only its oldest records. */
  readonly candidates?: { readonly walk: number; readonly list: string } | undefined;
}

const LIST = /^(?:[0-9a-z]+:-?\d+(?:e\d+)?(?: |$))*$/;

function encodeList(list: readonly Witness[]): string {
  const short = (ticks: bigint): string => String(ticks).replace(/0{3,}$/, (zeros) => `e${zeros.length}`);
  return list
    .map(({ id, time }, at) => `${id.toString(36)}:${short(at === 0 ? time : list[0]!.time - time)}`)
    .join(' ');
}

function decodeList(text: string): Witness[] {
  let newest: bigint | undefined;
  return [...text.matchAll(/(\w+):(-?\d+)(?:e(\d+))?/g)].map(([, id, digits, zeros = 0]) => {
    const ticks = BigInt(digits!) * 10n ** BigInt(zeros);
    return { id: Number.parseInt(id!, 36), time: newest === undefined ? (newest = ticks) : newest - ticks };
  });
}

export function checksumOf(id: string): number {
  return crc32(id);
}

function newestFirst(a: { readonly time: bigint | undefined }, b: { readonly time: bigint | undefined }): number {
  return a.time! > b.time! ? -1 : a.time! < b.time! ? 1 : 0;
}

/** Drops the older witnesses that lie closest together, measured by the ratio of their ages. The oldest stays. */
function thin(list: Witness[]): Witness[] {
  const ages = list.map(({ time }) => Number(list[0]!.time - time) + 1);
  while (list.length > NEWEST + OLDER) {
    const gapAround = (at: number): number => ages[at + 1]! / ages[at - 1]!;
    let closest = list.length - 2;
    for (let at = closest - 1; at >= NEWEST; at--) if (gapAround(at) < gapAround(closest)) closest = at;
    list.splice(closest, 1);
    ages.splice(closest, 1);
  }
  return list;
}

/** Newest first. Of equal times the earlier read comes first, as it does in the API's answer to a query. */
function merge(list: readonly Witness[], more: readonly Witness[]): Witness[] {
  const byId = new Map(list.map((witness) => [witness.id, witness]));
  for (const witness of more) {
    const before = byId.get(witness.id);
    if (!before || before.time < witness.time) byId.set(witness.id, witness);
  }
  return thin([...byId.values()].toSorted(newestFirst));
}

/** A page's newest records, some older ones and its two ends. A page with no newer record than `list` gives its ends. */
function sample(versions: readonly SeenVersion[], list: readonly Witness[]): Witness[] {
  const threshold = list.length < NEWEST + OLDER ? undefined : list[NEWEST - 1]!.time;
  const sorted = versions.filter(({ time }) => threshold === undefined || time! > threshold).toSorted(newestFirst);
  const picked = sorted.slice(0, threshold === undefined ? NEWEST + OLDER : NEWEST);
  for (let rank = 2 * picked.length; rank < sorted.length; rank *= 2) picked.push(sorted[rank]!);
  return [...picked, ...sorted.slice(-1), versions[0]!, versions.at(-1)!].map(({ entry, time }) => ({
    id: checksumOf(entry.id!),
    time: time!,
  }));
}

/** The witnesses of one list, and the candidates that the walk in progress has read. */
export class Witnesses {
  readonly notes: Notes;
  #list: Witness[];
  #candidates: Witness[] = [];
  /** The last pages, which are sampled only if no later ones take their place. */
  readonly #latestPages: (readonly SeenVersion[])[] = [];
  #pagesPassed: number = 0;
  #text: string | undefined;

  /** With `walk`, it goes on from the candidates that an earlier run of that walk stored. */
  constructor(state: StateReader, walk?: number) {
    const stored = decodeState<StoredWitnesses>(
      state,
      WITNESSES_KEY,
      ({ v, list }) => v > FORMAT || (typeof list === 'string' && LIST.test(list)),
    );
    const { v = FORMAT, list = '', candidates, ...notes } = stored ?? {};
    if (v > FORMAT) throw newerFormat('The list of witnesses', v, FORMAT);
    this.#list = decodeList(list);
    if (candidates && candidates.walk === walk) this.#candidates = decodeList(candidates.list);
    this.notes = notes;
    this.#text = state.get(WITNESSES_KEY);
  }

  /** Newest first. */
  get list(): readonly Witness[] {
    return this.#list;
  }

  /** Those that a query can reach: below `until`, and not older than the API allows. */
  reachable(until: bigint | undefined): Witness[] {
    const refused = this.notes.refusedSince === undefined ? undefined : BigInt(this.notes.refusedSince);
    return this.#list.filter(
      ({ time }) => (until === undefined || time < until) && (refused === undefined || time > refused),
    );
  }

  /** The witness with this version's id, if any. */
  find({ entry }: SeenVersion): Witness | undefined {
    const id = checksumOf(entry.id!);
    return this.#list.find((witness) => witness.id === id);
  }

  isFuture({ entry }: SeenVersion): boolean {
    return this.notes.future?.includes(checksumOf(entry.id!)) ?? false;
  }

  /** Drops future-dated witnesses, and keeps the ids of the newest. */
  setAside(future: readonly Witness[]): void {
    this.drop(future);
    this.notes.future = [...new Set([...future.map(({ id }) => id), ...(this.notes.future ?? [])])].slice(0, NEWEST);
  }

  /** Takes candidates from a page. They count only after `adopt`, as the page may be another list's. */
  consider(versions: readonly SeenVersion[], ascending: boolean): void {
    if (versions.length === 0) return;
    const pages = this.#latestPages;
    pages.push(versions);
    // Most pages of a long walk hold no record that would stay a witness, and are passed over.
    while (pages.slice(1).reduce((sum, { length }) => sum + length, 0) >= NEWEST + OLDER) {
      const page = pages.shift()!;
      const threshold = this.#candidates[NEWEST - 1]?.time;
      const hasNewest = !ascending && (threshold === undefined || page.some(({ time }) => time! > threshold));
      if (Number.isInteger(Math.log2(++this.#pagesPassed)) || hasNewest) this.#sample(page);
    }
  }

  #sample(page: readonly SeenVersion[]): void {
    this.#candidates = merge(this.#candidates, sample(page, this.#candidates));
  }

  #sampleLatest(): void {
    for (const page of this.#latestPages.splice(0)) this.#sample(page);
  }

  adopt(): void {
    this.#sampleLatest();
    if (this.#candidates.length > 0) this.#list = merge(this.#list, this.#candidates);
    this.#candidates = [];
  }

  drop(gone: Iterable<Witness>): void {
    const dropped = new Set(gone);
    this.#list = this.#list.filter((witness) => !dropped.has(witness));
  }

  /** With `walk`, the candidates are stored too, for that walk's next run. */
  save(changes: StateWriter, walk?: number): void {
    this.#sampleLatest();
    const hasCandidates = walk !== undefined && this.#candidates.length > 0;
    const candidates = hasCandidates ? { walk, list: encodeList(this.#candidates) } : undefined;
    const list = encodeList(this.#list);
    const text = JSON.stringify({ v: FORMAT, list, candidates, ...this.notes } satisfies StoredWitnesses);
    if (text === this.#text || (this.#text === undefined && list.length === 0)) return;
    changes.set(WITNESSES_KEY, (this.#text = text));
  }
}
