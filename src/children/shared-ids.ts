/*
 * Children that write to one destination can have the same id, as when a row moves to another parent. A delete carries
 * only the id, so it is left to the last child that has the row.
 */
import { type IndexRow, decodeRow, indexKey, isLive } from '../core/checkpoint/index-row.js';
import { listLive } from '../core/checkpoint/list-index.js';
import type { Destination, SinkIndex } from '../core/contracts/mirror.js';
import type { SharedIds } from '../core/pipeline/phase.js';

/** What `SharedIdFinder` needs of the runner. Both functions may throw. */
export interface ChildSinks {
  destinationOf(child: string): Destination | undefined;
  /** The committed index. */
  indexOf(child: string): Promise<SinkIndex>;
}

/** What must happen before a child deletes. */
export interface Overlap extends SharedIds {
  /** By child: the ids that it keeps, though the destination has the deleting child's content for them. */
  readonly overwritten: ReadonlyMap<string, readonly string[]>;
}

const ROWS_PER_READ = 1000;

/** `undefined` if the sinks leave it open. */
function isSameDestination(a: Destination | undefined, b: Destination | undefined): boolean | undefined {
  if (!a || !b) return undefined;
  return a.name === b.name && (a.client === b.client || undefined);
}

/** The live rows of these ids. Past one read's worth it lists the index, so that many deletes do not multiply by many children. */
async function findLive(index: SinkIndex, ids: ReadonlySet<string>): Promise<Map<string, IndexRow>> {
  if (ids.size > ROWS_PER_READ) return listLive(index, ROWS_PER_READ, (_, id) => ids.has(id));
  const [list, rows] = [[...ids], new Map<string, IndexRow>()];
  const keys = list.map(indexKey);
  for (const [at, value] of (await index.get(keys)).entries()) {
    const row = typeof value === 'string' ? decodeRow(keys[at]!, value) : undefined;
    if (isLive(row)) rows.set(list[at]!, row!);
  }
  return rows;
}

/** Finds, for the deletes of one round, the other children that have the same ids. */
export class SharedIdFinder {
  readonly #sinks: ChildSinks;
  readonly #destinations = new Map<string, Destination | undefined>();
  /** By child: the rows whose delete is due. */
  readonly #due = new Map<string, Map<string, IndexRow>>();
  /** By such an id: its live row in each child. */
  readonly #holders = new Map<string, Map<string, IndexRow>>();
  readonly #unreadable = new Set<string>();

  constructor(sinks: ChildSinks) {
    this.#sinks = sinks;
  }

  /** Reads the indexes. A child that cannot be read may have any id, unless its parent has gone. */
  async load(deleting: readonly string[], all: readonly string[], listed: ReadonlySet<string>): Promise<void> {
    const each = async (children: readonly string[], read: (child: string) => unknown): Promise<void> => {
      for (const child of children) {
        try {
          await read(child);
        } catch {
          if (listed.has(child) || deleting.includes(child)) this.#unreadable.add(child);
        }
      }
    };
    await each(all, (child) => this.#destinations.set(child, this.#sinks.destinationOf(child)));
    const sharing = this.#childrenThatMayShare();
    await each(
      deleting.filter((child) => sharing.has(child)),
      async (child) =>
        this.#due.set(
          child,
          await listLive(await this.#sinks.indexOf(child), ROWS_PER_READ, (row) => row.dueSince > 0),
        ),
    );
    const ids = new Set([...this.#due.values()].flatMap((rows) => [...rows.keys()]));
    for (const id of ids) this.#holders.set(id, new Map());
    await each(ids.size > 0 ? [...sharing] : [], async (child) => {
      for (const [id, row] of await findLive(await this.#sinks.indexOf(child), ids))
        this.#holders.get(id)!.set(child, row);
    });
  }

  /** What other children have of this one's due ids, if anything. */
  overlapOf(child: string): Overlap | undefined {
    const shares = (other: string): boolean | undefined =>
      isSameDestination(this.#destinations.get(child), this.#destinations.get(other));
    const kept = new Set<string>();
    const overwritten = new Map<string, string[]>();
    let isUnsure = [...this.#unreadable].some((other) => shares(other) !== false);
    for (const [id, own] of this.#due.get(child) ?? []) {
      const others = [...this.#holders.get(id)!].filter(([other]) => other !== child && shares(other) !== false);
      const keepers = others.filter(([other]) => shares(other));
      if (keepers.length > 0) kept.add(id);
      else isUnsure ||= others.length > 0;
      for (const [other, row] of keepers) {
        if (row.digest === own.digest || !(row.deliveredAt! < own.deliveredAt!)) continue;
        if (!overwritten.has(other)) overwritten.set(other, []);
        overwritten.get(other)!.push(id);
      }
    }
    return kept.size > 0 || isUnsure ? { kept, isUnsure, overwritten } : undefined;
  }

  /** Takes note of the rows that a child has given up, so that the last one to have them deletes them. */
  async reload(child: string): Promise<void> {
    const ids = new Set(this.#due.get(child)?.keys());
    if (ids.size === 0) return;
    try {
      const live = await findLive(await this.#sinks.indexOf(child), ids);
      for (const id of ids) if (!live.has(id)) this.#holders.get(id)!.delete(child);
    } catch {
      this.#unreadable.add(child);
      for (const id of ids) this.#holders.get(id)!.delete(child);
    }
  }

  #childrenThatMayShare(): Set<string> {
    const counts = new Map<string | undefined, number>();
    for (const destination of this.#destinations.values())
      counts.set(destination?.name, (counts.get(destination?.name) ?? 0) + 1);
    const mayShare = (name: string | undefined): boolean =>
      counts.has(undefined) ? this.#destinations.size > 1 : counts.get(name)! > 1;
    return new Set([...this.#destinations].filter(([, found]) => mayShare(found?.name)).map(([child]) => child));
  }
}
