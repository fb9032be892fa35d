import fc from 'fast-check';
import { checkHistory, exactlyOnce } from 'rx-pagesync/testing';
import { describe, expect, test } from 'vitest';
import { ORDERS, STYLES, optionsFor } from './setups.js';

const CASES = STYLES.flatMap((style) => [
  { style, broken: 'ignoresPosition' as const },
  { style, broken: 'repeatsLastPage' as const },
  ...(style === 'cursor' || style === 'link' ? [{ style, broken: 'cyclesTokens' as const }] : []),
]);

describe.each(CASES)('a $style API that $broken', ({ style, broken }) => {
  const optionsIn = (order) => {
    const options = optionsFor({ style, order });
    return { ...options, api: { ...options.api, broken } };
  };

  test.each(ORDERS)('is a PAGINATION_LOOP in %s order', async (order) => {
    const { errors } = await checkHistory(optionsIn(order), { rows: [6, 5, 4, 3, 2, 1], pageSize: 2, events: [] });
    expect(errors).toMatchObject([{ code: 'PAGINATION_LOOP', retryable: false }]);
  });

  test('doubles nothing, is never done over a gap, and ends, whatever else happens', async () => {
    for (const order of ORDERS) await fc.assert(exactlyOnce(optionsIn(order)), { seed: 3, numRuns: 15 });
  });
});
