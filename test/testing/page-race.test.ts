import { expect, test } from 'vitest';
import { hidBetweenPages } from '../../src/testing/play/page-race.js';

const row = (id: number): any => ({ id, serial: id });
const byId: any = { compare: (a, b) => a.id - b.id };

/** Whether record 3 is excused after these reads, each a page number and its ids. */
function excused(versions: number, ...reads: number[][]) {
  const served = reads.map(([page, ...ids]): any => ({ page, versions, listing: { rows: ids.map(row) } }));
  return hidBetweenPages(row(3), served, byId);
}

const [before, after] = [
  [1, 1, 2],
  [2, 4, 5],
];

test('a record is excused once both pages around it have missed it twice, in turn', () => {
  expect(excused(9, before, after, before, after)).toBe(true);
  expect(excused(9, after, before, after, before)).toBe(true);
  expect(excused(9, before, [2], before, [2])).toBe(true);
});

test('it is not excused when a reader could have looked more closely', () => {
  expect(excused(9, before, after)).toBe(false);
  expect(excused(9, before, after, before)).toBe(false);
  expect(excused(9, before, before, after, after)).toBe(false);
  expect(excused(9, before, [3, 4, 5], before, [3, 4, 5])).toBe(false);
});

test('reads from before it existed excuse nothing', () => {
  expect(excused(3, before, after, before, after)).toBe(false);
});
