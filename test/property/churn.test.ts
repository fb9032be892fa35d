import fc from 'fast-check';
import { checkHistory } from 'rx-pagesync/testing';
import { test } from 'vitest';
import { optionsFor } from './setups.js';

// The default histories seldom shift a list between three requests in a row, which is where counting goes wrong.
const shift = fc.constantFrom([], [{ type: 'delete', row: 0 }], [{ type: 'insert', late: 60_000 }]);
/** A request, a commit and the replies to both. */
const onePage = { type: 'proceed', steps: 4 };

test.each(['offset', 'page'] as const)('%s: the list shifts back and forth between any two requests', (style) => {
  const options = optionsFor({ style, order: 'asc', lateness: 60_000 });
  return fc.assert(
    fc.asyncProperty(fc.array(shift, { minLength: 8 }), async (shifts) => {
      const events: any[] = shifts.flatMap((change) => [onePage, ...change]);
      await checkHistory(options, { rows: [8, 7, 6, 5, 4, 3, 2, 1], pageSize: 3, events });
    }),
    { seed: 1, numRuns: 100, unbiased: true },
  );
});
