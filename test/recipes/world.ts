import { ms } from '../support/lists.js';

/** One state of a record. `seq` numbers all changes from 1, so it also names the version. */
export interface Version {
  id: number;
  seq: number;
  created: number;
  updated: number;
  deleted: boolean;
}

/** The data behind a stand-in: a log of changes, on a clock that only the test moves. */
export class World {
  now = ms(0);
  readonly log: Version[] = [];
  /** Tokens that were made under an earlier epoch have expired. */
  epoch = 0;
  #seed: number;

  constructor(seed: number) {
    this.#seed = seed;
  }

  random(below: number) {
    this.#seed = (Math.imul(this.#seed, 1_664_525) + 1_013_904_223) >>> 0;
    return Math.floor((this.#seed / 2 ** 32) * below);
  }

  /** The latest of these versions for each id, deleted ones too, by id. */
  latest(versions = this.log) {
    return [...new Map(versions.map((version) => [version.id, version])).values()].toSorted((a, b) => a.id - b.id);
  }

  /** What a search index holds that lags by this many milliseconds. */
  live(lag = 0) {
    return this.latest(this.log.filter(({ updated }) => updated <= this.now - lag)).filter(({ deleted }) => !deleted);
  }

  /** The latest version of each record that has changed since `seq`, in the order of those changes. */
  changedSince(seq: number) {
    return this.latest(this.log.slice(seq)).toSorted((a, b) => a.seq - b.seq);
  }

  insert() {
    const seq = this.log.length + 1;
    this.log.push({ id: seq, seq, created: this.now, updated: this.now, deleted: false });
  }

  change(version: Version, deleted = false) {
    this.log.push({ ...version, seq: this.log.length + 1, updated: this.now, deleted });
  }

  any() {
    const live = this.live();
    return live[this.random(live.length)];
  }

  token(data: object) {
    return btoa(JSON.stringify({ ...data, epoch: this.epoch }));
  }

  /** What a token was made of, and whether it has `expired`. No token gives nothing. */
  open(token: string | undefined) {
    if (token === undefined) return {};
    const data = JSON.parse(atob(token));
    return { ...data, expired: data.epoch !== this.epoch };
  }
}
