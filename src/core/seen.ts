import { type State, corruptState } from './state.js';

export const SEEN_PREFIX = 'seen:';

/** The versions that one page added. They are stored and dropped together, so a commit costs no more than its page. */
interface Chunk {
  /** The range of their times. Absent for versions with no time. */
  readonly low: bigint | undefined;
  readonly high: bigint | undefined;
  readonly keys: readonly string[];
}

export interface Version {
  readonly key: string;
  readonly time: bigint | undefined;
}

/** Chunks looked at per page, on average, to find those that can go. */
const SCAN_PER_PAGE = 64;

function decodeChunk(name: string, text: string): Chunk {
  try {
    const { low, high, keys } = JSON.parse(text) as { low?: string; high?: string; keys: string[] };
    return {
      low: low === undefined ? low : BigInt(low),
      high: high === undefined ? high : BigInt(high),
      keys: keys.slice(),
    };
  } catch (cause) {
    throw corruptState(`its key "${name}" is not a list of versions`, cause);
  }
}

/** The committed versions that are not yet settled. */
export class SeenVersions {
  readonly #keys = new Set<string>();
  readonly #chunks = new Map<string, Chunk>();
  #nextNumber: number = 0;
  #pagesSinceScan: number = 0;

  constructor(state: State) {
    for (const [name, text] of state) {
      if (!name.startsWith(SEEN_PREFIX)) continue;
      this.#hold(name, decodeChunk(name, text));
      this.#nextNumber = Math.max(this.#nextNumber, Number(name.slice(SEEN_PREFIX.length)) + 1);
    }
  }

  get size(): number {
    return this.#keys.size;
  }

  has(key: string): boolean {
    return this.#keys.has(key);
  }

  /** Adds one chunk. Either all of the versions have a time, or none has. */
  add(versions: readonly Version[], changes: Map<string, string | null>): void {
    if (versions.length === 0) return;
    let low = versions[0]!.time;
    let high = low;
    for (const { time } of versions) {
      if (time! < low!) low = time;
      if (time! > high!) high = time;
    }
    const keys = versions.map((version) => version.key);
    const name = SEEN_PREFIX + this.#nextNumber++;
    this.#hold(name, { low, high, keys });
    changes.set(name, JSON.stringify({ low: low?.toString(), high: high?.toString(), keys }));
  }

  /** Drops the chunks that are settled. Unless `now` is set, a large store is scanned only every so many pages. */
  prune(isSettled: (low?: bigint, high?: bigint) => boolean, changes: Map<string, string | null>, now: boolean): void {
    if (!now && ++this.#pagesSinceScan * SCAN_PER_PAGE < this.#chunks.size) return;
    this.#pagesSinceScan = 0;
    for (const [name, { low, high, keys }] of this.#chunks) {
      if (!isSettled(low, high)) continue;
      for (const key of keys) this.#keys.delete(key);
      this.#chunks.delete(name);
      changes.set(name, null);
    }
  }

  #hold(name: string, chunk: Chunk): void {
    this.#chunks.set(name, chunk);
    for (const key of chunk.keys) this.#keys.add(key);
  }
}
