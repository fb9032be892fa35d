import { lastValueFrom, pipe } from 'rxjs';
import { cursorPaginate, listDeadLetters, memorySink, readPages, validateRecords } from 'rx-pagesync';
import * as v from 'valibot';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { ids, pagesApi, run } from '../support/lists.js';
import { operatorLaws } from '../support/operator-laws.js';

const source = (...pages: any[][]) => cursorPaginate<any>(pagesApi(pages).source, { next: 'next' });
const causes = async (schema, ...records) => {
  const sink = memorySink();
  await run(pipe(source(records), validateRecords(schema)), sink, { deadLetters: true });
  return (await listDeadLetters(sink)).map(({ cause }) => cause);
};

operatorLaws(() => validateRecords(z.any()));

describe.each<[string, any]>([
  ['Zod', z.object({ id: z.string(), fare: z.number().transform((fare) => fare * 100) })],
  ['async Zod', z.object({ id: z.string(), fare: z.number().transform(async (fare) => fare * 100) })],
  [
    'Valibot',
    v.object({
      id: v.string(),
      fare: v.pipe(
        v.number(),
        v.transform((fare) => fare * 100),
      ),
    }),
  ],
  [
    'async Valibot',
    v.objectAsync({
      id: v.string(),
      fare: v.pipeAsync(
        v.number(),
        v.transformAsync(async (fare) => fare * 100),
      ),
    }),
  ],
])('%s', (_name, schema) => {
  const pipeline = () =>
    pipe(
      source(
        [{ id: 'a', fare: 1, card: 'x' }],
        [
          { id: 'b', fare: 'free' },
          { id: 'c', fare: 3 },
        ],
      ),
      validateRecords(schema),
    );

  test("passes on the schema's output, and sets the rest aside as it came", async () => {
    const sink = memorySink();
    const { report } = await run(pipeline(), sink, { deadLetters: true });
    expect(sink.records).toEqual([
      { id: 'a', fare: 100 },
      { id: 'c', fare: 300 },
    ]);
    expect(report).toMatchObject({ delivered: 2, deadLettered: 1, done: true });
    expect(await listDeadLetters(sink)).toMatchObject([
      {
        record: { id: 'b', fare: 'free' },
        cause: expect.stringMatching(/^it does not fit the schema \(fare: .*number/),
      },
    ]);
  });

  test('stops the run before the page, without the deadLetters option', async () => {
    const sink = memorySink();
    const { error } = await run(pipeline(), sink);
    expect([error.code, ids(sink.records)]).toEqual(['BAD_RECORD', ['a']]);
    expect(error.message).toMatch(/on page 2 .*fare: /);
  });

  test.each([null, 7, 'text', [[]]])('sets %j aside', async (record) => {
    expect(await causes(schema, record)).toHaveLength(1);
  });
});

test('the cause names a nested field, and not its value', async () => {
  const schema = v.object({ legs: v.array(v.object({ card: v.number(), pin: v.string() })) });
  const [cause] = await causes(schema, { legs: [{ card: '4111111111111111', pin: 12345678 }] });
  expect(cause).toMatch(/legs\.0\.card: .*a string; legs\.0\.pin: .*a number/);
  expect(cause).not.toMatch(/4111|1234/);
});

test('the cause stays short, however much is wrong', async () => {
  const [cause] = await causes(z.array(z.number('x'.repeat(5000))), Array(1000).fill(null));
  expect(cause).toMatch(/and 997 more\)$/);
  expect(cause!.length).toBeLessThan(700);
});

test("an error thrown by the schema's own code is no dead letter", async () => {
  const outage = new Error('the lookup is down');
  const sink = memorySink();
  const schema = z.any().transform(() => {
    throw outage;
  });
  const { error } = await run(pipe(source([{ id: 'a' }]), validateRecords(schema)), sink, { deadLetters: true });
  expect([error, await listDeadLetters(sink)]).toEqual([outage, []]);
});

test("later operators get the schema's type", async () => {
  const page = await lastValueFrom(
    readPages(pipe(source([{ fare: '2' }]), validateRecords(z.object({ fare: z.coerce.number() })))),
  );
  const fare: number = page.records[0]!.fare;
  // @ts-expect-error The schema has no such field.
  expect([fare, page.records[0]!.fair]).toEqual([2, undefined]);
});

test.each([undefined, {}, () => true])('refuses %s as a schema', (schema: any) => {
  expect(() => validateRecords(schema)).toThrow(/^validateRecords: .*Standard Schema/);
});

test('the cause leaves out a value that the schema had trimmed', async () => {
  const schema = v.object({ card: v.pipe(v.string(), v.trim(), v.regex(/^5/)) });
  const pages = cursorPaginate(pagesApi([[{ card: ' 4111111111111111 ' }]]).source, { next: 'next' });
  const { error } = await run(pipe(pages, validateRecords(schema)), memorySink());
  expect(error.message).toContain('card: Invalid format: Expected /^5/ but received a string)');
});
