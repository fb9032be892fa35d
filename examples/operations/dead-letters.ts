// Sets a bad record aside, then replays it: tsx examples/operations/dead-letters.ts
import { lastValueFrom, pipe } from 'rxjs';
import {
  cursorPaginate,
  dedupeByWatermark,
  listDeadLetters,
  memorySink,
  replayDeadLetters,
  sync,
  validateRecords,
} from 'rx-pagesync';
import { z } from 'zod';

const records = [
  { id: 1, updatedAt: '2025-03-01T08:00:00.120Z', fare: 2.75 },
  { id: 2, updatedAt: '2025-03-01T08:00:04.310Z', fare: '2.75' },
];
const api = async () => ({ records, body: { next: null } });
const sink = memorySink();

const Tap = z.object({ id: z.number(), updatedAt: z.string(), fare: z.number() });
const taps = pipe(
  cursorPaginate(api, { next: 'next' }),
  dedupeByWatermark({ time: 'updatedAt', id: 'id' }),
  validateRecords(Tap),
);
const { delivered, deadLettered } = await lastValueFrom(sync(taps, sink, { deadLetters: true }));

console.log(`${delivered} delivered, ${deadLettered} set aside`);

for (const { recordId, cause } of await listDeadLetters(sink)) console.log(`${recordId}: ${cause}`);
await replayDeadLetters(sink, { fix: (record) => Tap.parse({ ...record, fare: Number(record.fare) }) });

console.log(JSON.stringify(sink.records.map(({ fare }) => fare)));
