// Adds to `optional-fields-1.json` the cases that it lacks. What has been recorded is never recorded again.
import { readFileSync, writeFileSync } from 'node:fs';
import { FIELDS_FIXTURE, FIELD_CASES, worldOf } from './optional-fields.js';

const fixture = JSON.parse(readFileSync(FIELDS_FIXTURE, 'utf8'));

for (const [title, fieldCase] of Object.entries(FIELD_CASES)) {
  if (title in fixture) continue;
  const world = worldOf(fieldCase);
  const { sink } = world;
  const names = new Set([sink.name]);
  world.sink = { ...sink, fork: (name = sink.name) => (names.add(name), sink.fork(name)) };
  await fieldCase.record(world);
  const states = {};
  for (const name of names) {
    const { state } = await sink.fork(name).read();
    if (state.size > 0) states[name] = Object.fromEntries(state);
  }
  fixture[title] = { now: world.now, items: world.items.map(({ id, at }) => `${id}@${at}`).join(' '), states };
}
writeFileSync(FIELDS_FIXTURE, `${JSON.stringify(fixture, null, 2)}\n`);
