import fc from 'fast-check';
import { exactlyOnce } from 'rx-pagesync/testing';
import { describe, test } from 'vitest';
import { OPERATORS, ORDERS, STYLES, type Setup, optionsFor } from './setups.js';

async function holds(setup: Setup, seed: number, numRuns: number) {
  await fc.assert(exactlyOnce(optionsFor(setup)), { seed, numRuns, unbiased: numRuns < 10 }).catch((error) => {
    error.message += `\nSetup: ${JSON.stringify(setup)}`;
    throw error;
  });
}

function orderings<T>(items: readonly T[]): T[][] {
  if (items.length === 0) return [[]];
  return items.flatMap((item, index) => orderings(items.toSpliced(index, 1)).map((rest) => [item, ...rest]));
}

const VARIANTS: Partial<Setup>[] = [
  { hasMore: true, scrambled: true },
  { times: 's', revisions: true, lateness: 60_000 },
  { times: 'ms', ignoresSince: true, lateness: 1000, inclusive: true },
  { times: 'sequence' },
  { cap: 6, feed: 'untimed', lateness: 1000 },
  { times: 'sequence', undeclared: true, lateness: 1000, operators: ['mapRecords', 'dedupe', 'rewind'] },
];

describe.each(STYLES)('%s', (style) => {
  const seed = 1000 * STYLES.indexOf(style);

  describe.each(ORDERS)('in %s order', (order) => {
    test('100 histories with late rows', () => holds({ style, order, lateness: 60_000 }, seed, 100));

    test('20 histories for each other kind of time, id and end', async () => {
      for (const [index, variant] of VARIANTS.entries())
        await holds({ style, order, ...variant }, seed + index + 1, 20);
    });
  });
});

test.each(['asc', 'desc'] as const)('cursors past a result cap in %s order', (order) =>
  holds({ style: 'cursor', order, cap: 6 }, 1, 60),
);

test('a feed whose dedupe knows the time', () => holds({ style: 'cursor', order: 'any', feed: 'timed' }, 1, 60));

// Each of the 720 orderings meets two pairs of a paginator and an order, and each such pair meets 96 orderings.
test.each(OPERATORS)(
  "every ordering of the operators, a user's concatMap and retry that starts with %s",
  async (first) => {
    for (const [index, operators] of orderings(OPERATORS).entries()) {
      if (operators[0] !== first) continue;
      for (const n of [index, index + 7])
        await holds({ style: STYLES[n % 5], order: ORDERS[n % 3], operators, lateness: 1000 }, index + 1000 * n, 1);
    }
  },
);
