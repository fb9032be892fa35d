import type { Collection, Version } from '../api/collection.js';
import type { Listing } from '../api/pages.js';

/** A numbered page, as it was served when the ledger had so many versions. */
export interface PageRead {
  readonly page: number;
  readonly listing: Listing;
  readonly versions: number;
}

/**
 * Whether a record hid in the one race that page numbers cannot show: two neighbouring pages were each read twice, in
 * turn, and the list shifted back and forth in step, so that the record was always on the page that was not being read.
 */
export function hidBetweenPages(version: Version, reads: readonly PageRead[], { compare }: Collection): boolean {
  /** For each edge between two pages: the side that was read last, and how often the sides have taken turns. */
  const edges = new Map<number, { readonly side: number; readonly turns: number }>();
  for (const { page, listing, versions } of reads) {
    if (version.serial >= versions) continue;
    const [first, last] = [listing.rows[0], listing.rows.at(-1)];
    const side = !first || compare(first, version) > 0 ? 1 : compare(last!, version) < 0 ? 0 : undefined;
    if (side === undefined) continue;
    const before = edges.get(page - side);
    const turns = before?.side === side ? before.turns : (before?.turns ?? 0) + 1;
    if (turns === 4) return true;
    edges.set(page - side, { side, turns });
  }
  return false;
}
