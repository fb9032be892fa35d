import { crc32 } from 'node:zlib';
import { type StateWriter, decodeState, encodeState } from '../checkpoint/codec.js';
import type { CheckpointKey } from '../checkpoint/keys.js';
import type { BuiltInRun } from '../pipeline/operator-run.js';
import { stringifyJson } from '../values/json.js';
import { show } from '../values/show.js';
import { hasFields } from './content.js';
import type { SeenVersion } from './seen.js';
import { checksumOf } from './witnesses.js';
import { parsed } from '../values/raw-record.js';

const SAMPLE: CheckpointKey = 'sample';
/** Below this depth, and past this many fields, a record's fields are not told apart. */
const MAX_DEPTH = 6;
const MAX_FIELDS = 300;
/** Several records are watched, as any one may be updated or deleted before it has been read three times. */
const MAX_SAMPLES = 4;

/** One version, as checksums: of its id, and of each field's path and value. */
interface Sample {
  readonly id: number;
  readonly time: bigint;
  readonly fields: Readonly<Record<number, number>>;
  /** The paths whose values changed at the last read, though the time did not. */
  readonly changed: readonly number[];
  /** The last walk that delivered it. */
  readonly walk?: number;
}

interface StoredSamples extends Sample {
  readonly others?: readonly Sample[];
}

/** A checksum of each field, by its dotted path. The items of an array share their paths. */
function addFields(sums: Map<string, number>, value: unknown, path: string, depth: number): void {
  if (hasFields(value) && depth < MAX_DEPTH) {
    for (const [key, field] of Object.entries(value))
      addFields(sums, field, Array.isArray(value) ? path : path ? `${path}.${key}` : key, depth + 1);
  } else if (sums.has(path) || sums.size < MAX_FIELDS) {
    sums.set(path, crc32(stringifyJson([value]), sums.get(path)));
  }
}

/** The newest `count` of the versions, one for each id. */
function newestOf(versions: readonly SeenVersion[], count: number): SeenVersion[] {
  const byId = new Map(versions.map((version) => [version.entry.id, version]));
  return [...byId.values()].toSorted((a, b) => Number(b.time! - a.time!)).slice(0, count);
}

function isSampleOf(sample: Sample, { time, entry }: SeenVersion): boolean {
  return time === sample.time && checksumOf(entry.id!) === sample.id;
}

/**
 * With `version: 'content'`, finds a field that changes on every read. It keeps samples of a few recent records, which
 * the next polls read again, and warns once a field of one has changed twice in a row under one time.
 */
export class VolatileFields {
  readonly #run: BuiltInRun;
  readonly #ignored: readonly string[];
  readonly #walk: number;
  /** The watermark when the run began. A new version at or below it is late, or is a record delivered again. */
  readonly #watermark: bigint | undefined;
  #samples: Sample[];
  /** The run's newest versions on each side of that watermark, from which samples are taken. */
  #above: SeenVersion[] = [];
  #below: SeenVersion[] = [];

  constructor(run: BuiltInRun, ignored: readonly string[], walk: number, watermark: bigint | undefined) {
    this.#run = run;
    this.#ignored = ignored;
    this.#walk = walk;
    this.#watermark = watermark;
    const stored = decodeState<StoredSamples>(run.committed, SAMPLE, ({ others = [], ...first }) =>
      [first, ...others].every(({ fields, changed }) => fields && Array.isArray(changed)),
    );
    const { others = [], ...first } = stored ?? {};
    this.#samples = stored ? [first as Sample, ...others] : [];
  }

  /** Takes a page's new versions. A sample that a whole walk did not bring among them makes room for another. */
  observe(fresh: readonly SeenVersion[], walkEnded: boolean, changes: StateWriter): void {
    const before = this.#samples;
    const above = this.#above;
    const below = this.#below;
    for (const version of fresh) {
      if (version.time === undefined) continue;
      const sample = this.#samples.find((one) => isSampleOf(one, version));
      if (sample) this.#samples = this.#samples.map((one) => (one === sample ? this.#compare(version, one) : one));
      else (this.#watermark !== undefined && version.time <= this.#watermark ? below : above).push(version);
    }
    this.#above = newestOf(above, MAX_SAMPLES);
    this.#below = newestOf(below, MAX_SAMPLES);
    if (walkEnded) this.#samples = this.#samples.filter(({ walk }) => walk === this.#walk);
    if (walkEnded || this.#run.isBudgetSpent()) this.#fill();
    else if (this.#samples.length < MAX_SAMPLES && !this.#samples.some(({ walk }) => walk === this.#walk))
      this.#sampleEarly();
    if (this.#samples.length === before.length && this.#samples.every((one, at) => one === before[at])) return;
    const [first, ...others] = this.#samples;
    changes.set(SAMPLE, first ? encodeState({ ...first, others } satisfies StoredSamples) : null);
  }

  /** Samples the newest record, which stays in range longest, and then those that may be repeats already. */
  #fill(): void {
    const added = [...this.#above.splice(0, 1), ...this.#below.splice(0), ...this.#above.splice(0)]
      .slice(0, MAX_SAMPLES - this.#samples.length)
      .map((version) => this.#compare(version, undefined));
    this.#samples = [...this.#samples, ...added];
  }

  /** Samples one record at once, as the run may be cut off before it has filled the rest. */
  #sampleEarly(): void {
    const version = this.#below.shift() ?? this.#above.shift();
    if (version) this.#samples = [...this.#samples, this.#compare(version, undefined)];
  }

  /** Makes a version's sample, and warns of the fields that have changed again since the one `before`. */
  #compare({ entry, time }: SeenVersion, before: Sample | undefined): Sample {
    const sums = new Map<string, number>();
    addFields(sums, parsed(entry.peek()), '', 0);
    const isIgnored = (path: string): boolean => this.#ignored.some((field) => `${path}.`.startsWith(`${field}.`));
    const changed = [...sums.keys()].filter(
      (path) => before && before.fields[crc32(path)] !== sums.get(path) && !isIgnored(path),
    );
    const volatile = changed.filter((path) => before!.changed.includes(crc32(path)));
    if (volatile.length > 0) this.#warn(volatile);
    return {
      id: checksumOf(entry.id!),
      time: time!,
      fields: Object.fromEntries([...sums].map(([path, sum]) => [crc32(path), sum])),
      changed: changed.map((path) => crc32(path)),
      walk: this.#walk,
    };
  }

  #warn(volatile: readonly string[]): void {
    this.#run.warn(
      'VOLATILE_FIELD',
      `A record is delivered on every read, because ${volatile.slice(0, 8).map(show).join(', ')} keeps changing while its time does not. To leave that out of its content, give dedupeByWatermark ignore: ${show([...this.#ignored, ...volatile])}.`,
    );
  }
}
