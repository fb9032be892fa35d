import { type History, checkHistory } from 'rx-pagesync/testing';
import { describe, expect, test } from 'vitest';
import { optionsFor } from './setups.js';

describe('a sequence value that commits late, behind a walk that then reads far ahead', () => {
  const setup = { style: 'keyset', order: 'asc', times: 'sequence', lateness: 5 } as const;
  const history: History = {
    rows: [0, 0, 0],
    pageSize: 3,
    events: [
      { type: 'proceed', steps: 3 },
      { type: 'insert', late: 2 },
      { type: 'insert', count: 12 },
    ],
  };

  test("arrives in the order 'any'", async () => {
    const { story } = await checkHistory(optionsFor({ ...setup, undeclared: true }), history);
    expect(story).toContainEqual(expect.stringMatching(/commits.* 104\b/));
  });

  test("is past the stated limit of the order 'asc', where the floor follows the reader", async () => {
    await expect(checkHistory(optionsFor(setup), history)).rejects.toThrow('104 never arrived');
  });
});

test('with hasMore, a short page and then a delete do not end an offset walk', async () => {
  const { story } = await checkHistory(optionsFor({ style: 'offset', order: 'asc', hasMore: true }), {
    rows: [9, 8, 7, 6, 5],
    pageSize: 3,
    events: [
      { type: 'proceed', steps: 4 },
      { type: 'short' },
      { type: 'proceed', steps: 3 },
      { type: 'delete', row: 0 },
    ],
  });
  expect(story.join('\n')).toMatch(/a short page[^]*101 is deleted[^]*commits 105/);
});

describe('a page that is replayed just after a restart, and whose token leads back', () => {
  async function passes(order: 'asc' | 'desc', lateness: number, rows: number[], ...changes: History['events']) {
    const { story, errors } = await checkHistory(optionsFor({ style: 'cursor', order, lateness }), {
      rows,
      pageSize: 1,
      events: [
        { type: 'proceed', steps: 26 },
        { type: 'crash' },
        ...changes,
        { type: 'replay', back: 6 },
        { type: 'finish' },
      ],
    });
    expect(story).toContainEqual(expect.stringContaining('an earlier page again'));
    expect(errors).not.toContainEqual(expect.objectContaining({ code: 'ORDER_VIOLATION' }));
  }

  test('does not stop the walk at a record that came late', () =>
    passes('asc', 60_000, [80, 70, 60, 50, 40, 30, 20, 10], { type: 'insert', late: 45 }));

  test('does not stop a newest-first walk at records that it no longer remembers', () =>
    passes('desc', 0, [0, 10, 20, 30, 40, 50, 60, 70]));
});

test("a page that is replayed just after a restart does not double a feed's delete", async () => {
  const operators = ['dedupe', 'budget'] as const;
  const { story } = await checkHistory(
    optionsFor({ style: 'cursor', order: 'any', feed: 'timed', operators, budget: 3 }),
    {
      rows: [0, 0, 0, 0],
      pageSize: 1,
      events: [
        { type: 'delete', row: 0, count: 2 },
        { type: 'finish' },
        { type: 'replay', back: 3 },
        { type: 'finish' },
      ],
    },
  );
  expect(story.join('\n')).toMatch(/commits the delete of 101[^]*an earlier page again/);
});
