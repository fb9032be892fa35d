import { test } from 'vitest';
import { sinkConformance } from 'rx-pagesync/testing';
import { type Database, ownSink } from '../../examples/sinks/own-sink.js';

const laws = sinkConformance(() => {
  const db: Database = { lines: [], slots: new Map() };
  return { create: (name) => ownSink(db, name), records: () => db.lines.map((line) => JSON.parse(line)) };
});
for (const { name, run } of laws) test(name, run);
