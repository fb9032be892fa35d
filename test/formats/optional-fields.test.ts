import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { FIELDS_FIXTURE, FIELD_CASES, type FieldCase, worldOf } from './optional-fields.js';

interface Recording {
  now: number;
  /** The API's records, each as `<id>@<time>`. */
  items: string;
  /** By the name of the sink. */
  states: Record<string, Record<string, string>>;
}

const FIXTURE: Record<string, Recording> = JSON.parse(readFileSync(FIELDS_FIXTURE, 'utf8'));

/** Goes on from a recording, if need be with one field taken out of it. */
async function resume(fieldCase: FieldCase, { now, items, states }: Recording, without?: string) {
  const [key, field] = without?.split('.') ?? [];
  const strip = (text: string) =>
    JSON.stringify(JSON.parse(text), (name, value) => (name === field ? undefined : value));
  const world = worldOf(fieldCase);
  for (const item of items.split(' ')) {
    const [id, at] = item.split('@');
    world.add(1).items.splice(-1, 1, { id: id!, at: Number(at) });
  }
  world.now = now;
  for (const [name, keys] of Object.entries(states)) {
    const state = new Map(
      Object.entries(keys).map(([own, text]) => [own, own.split(':')[0] === key ? strip(text) : text]),
    );
    const sink = world.sink.fork(name);
    await sink.open();
    await sink.commit({ id: '1-a', parent: undefined, entries: [], state });
  }
  return fieldCase.resume(world);
}

describe.each(Object.entries(FIELD_CASES))('a checkpoint of format 1 with %s', (title, fieldCase) => {
  const { fields, alsoHolds = [], expected } = fieldCase;

  test('is resumed', async () => {
    for (const field of [...fields, ...alsoHolds])
      expect(JSON.stringify(FIXTURE[title])).toContain(`\\"${field.split('.')[1]}\\":`);
    expect(await resume(fieldCase, FIXTURE[title]!)).toEqual(expected);
  });

  test.each(fields)('needs %s for that', async (field) => {
    expect(await resume(fieldCase, FIXTURE[title]!, field)).not.toEqual(expected);
  });
});
