import { delay, lastValueFrom, pipe, tap } from 'rxjs';
import { cursorPaginate, dedupeByWatermark, httpSource, pageBudget, rewindOnExpire, sync } from 'rx-pagesync';
import { type Destination, toFile, toRedis } from './destination.js';
import { PAGE_SIZE, type Tap, startFareApi } from './fare-api.js';

type FareApi = Awaited<ReturnType<typeof startFareApi>>;

/** Slows a terminal's output enough to watch. */
const PACE_MS = process.stdout.isTTY ? 120 : 0;

/** Polls twice: once while the API changes, and once when it is quiet. */
async function withPagesync(api: FareApi, { sink }: Destination) {
  const source = httpSource<Tap>({
    url: api.url,
    query: ({ cursor, since, until }) => ({ limit: PAGE_SIZE, cursor, from_ts: since, to_ts: until }),
    records: 'transactions',
  });
  const taps = pipe(
    cursorPaginate(source, { next: 'next_cursor' }),
    rewindOnExpire(),
    dedupeByWatermark({ time: 'tap_timestamp', id: 'transaction_id', order: 'desc', lookback: '5m' }),
    pageBudget(100),
    delay(PACE_MS),
  );
  const progress = sync(taps, sink, { prefetch: 1 }).pipe(
    tap(({ pages, delivered, duplicates, rewinds, done }) => {
      const counts = [pages, delivered, duplicates, rewinds].map((count) => String(count).padStart(10)).join('');
      console.log(`${counts}   ${done ? 'end of the list' : (api.change() ?? '')}`.trimEnd());
    }),
  );
  console.log('      page delivered   dropped   rewinds   then');
  await lastValueFrom(progress);
  console.log('\nA second poll picks up what changed behind the first:\n');
  await lastValueFrom(progress);
}

/** The loop that people write, which also polls twice: the second time for what is newer than all that it has. */
async function withOffsets(api: FareApi) {
  const taps: Tap[] = [];
  for (let poll = 0; poll < 2; poll++) {
    const newest = Math.max(0, ...taps.map((row) => Date.parse(row.tap_timestamp)));
    const since = new Date(newest + 1).toISOString();
    for (let offset = 0; ; offset += PAGE_SIZE) {
      const response = await fetch(`${api.url}?limit=${PAGE_SIZE}&offset=${offset}&from_ts=${since}`);
      const { transactions } = (await response.json()) as { transactions: Tap[] };
      if (transactions.length === 0) break;
      taps.push(...transactions);
      api.change();
    }
  }
  return taps;
}

function compare(arrived: Tap[], api: FareApi) {
  const versionOf = (row: Tap) => `${row.transaction_id} ${row.tap_timestamp}`;
  const versions = new Set(arrived.map(versionOf));
  const contents = api.contents();
  const lost = contents.filter((row) => !versions.has(versionOf(row))).length;
  return { live: contents.length, arrived: arrived.length, lost, doubled: arrived.length - versions.size };
}

function printRow(name: string, cells: (string | number)[]) {
  console.log(name.padEnd(20) + cells.map((cell) => String(cell).padStart(12)).join(''));
}

async function demo(destination: Destination, byCursor: FareApi, byOffset: FareApi) {
  console.log(`Syncing ${byCursor.contents().length} fare transactions from ${byCursor.url}`);
  console.log(`into ${destination.label}\n`);
  await withPagesync(byCursor, destination);
  const ours = compare(await destination.read(), byCursor);
  const naive = compare(await withOffsets(byOffset), byOffset);

  console.log("\nWhat arrived, compared with the API's own contents after the same changes:\n");
  printRow('', ['in the API', 'arrived', 'lost', 'doubled']);
  printRow('rx-pagesync', Object.values(ours));
  printRow('naive offset loop', Object.values(naive));
  console.log('\n"arrived" includes rows that were deleted or updated after they had been read.');
  if (ours.lost + ours.doubled > 0) process.exitCode = 1;
}

const [byCursor, byOffset] = await Promise.all([startFareApi('cursor'), startFareApi('offset')]);
let destination: Destination | undefined;
try {
  destination = await (process.env.REDIS_URL ? toRedis(process.env.REDIS_URL) : toFile());
  await demo(destination, byCursor, byOffset);
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
} finally {
  destination?.close();
  await Promise.all([byCursor.close(), byOffset.close()]);
}
