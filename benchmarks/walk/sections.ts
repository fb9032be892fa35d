import { type Job, type Measurement, type Rig, dltPython } from './rig.js';

const RECORDS = 200_000;
/** Within the lookback of five minutes, the first time past it, and from then on. */
const POLL_MINUTES = [0, 6, 7];

const CONTENDERS: Readonly<Record<string, string>> = {
  redis: '**rx-pagesync into Redis**',
  traced: 'rx-pagesync into Redis, with `traceTap`',
  file: 'rx-pagesync into a file',
  kafka: 'rx-pagesync into Kafka',
  hand: 'Hand-written `fetch` + MULTI',
  got: '`got.paginate`, no sink',
  octokit: "Octokit's paginator, no sink",
  dlt: 'dlt into JSONL files',
  parse: 'Limit: undici + `JSON.parse`, no sink',
  xadd: "Limit: Redis's own XADD rate",
};

function median(runs: readonly Measurement[], field: 'ms' | 'peakMb' | 'stateBytes'): number {
  const values = runs.map((run) => run[field]).toSorted((a, b) => a - b);
  return (values[(values.length - 1) >> 1]! + values[values.length >> 1]!) / 2;
}

const whole = (value: number) => Math.round(value).toLocaleString('en');

function printTable(head: string[], rows: string[][]): void {
  console.log([head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n'), '\n');
}

/** Round by round, so that a slow spell of the machine hits every contender alike. A first run warms the API. */
async function interleave(rig: Rig, names: string[], job: Job, rounds: number): Promise<Record<string, Measurement[]>> {
  const runs = Object.fromEntries(names.map((name): [string, Measurement[]] => [name, []]));
  await rig.measure(names[0]!, job);
  for (let round = 0; round < rounds; round++) for (const name of names) runs[name]!.push(await rig.measure(name, job));
  return runs;
}

export async function throughput(rig: Rig, rounds: number, only?: string[]): Promise<void> {
  const names = Object.keys(CONTENDERS).filter(
    (name) => (name === 'hand' || (only?.includes(name) ?? true)) && (name !== 'dlt' || dltPython()),
  );
  const runs = await interleave(rig, names, { records: RECORDS }, rounds);
  const ms = (name: string) => median(runs[name]!, 'ms');
  printTable(
    [`${whole(RECORDS)} records`, 'Median ms', 'Range', 'Speed', 'Peak MB'],
    names.map((name) => {
      const times = runs[name]!.map((run) => run.ms);
      const range = `${whole(Math.min(...times))} to ${whole(Math.max(...times))}`;
      return [
        CONTENDERS[name]!,
        whole(ms(name)),
        range,
        `${(ms('hand') / ms(name)).toFixed(2)}x`,
        whole(median(runs[name]!, 'peakMb')),
      ];
    }),
  );
  if (runs.dlt && runs.file) console.log(`fileSink against dlt: ${(ms('dlt') / ms('file')).toFixed(1)}x\n`);
}

export async function latency(rig: Rig, rounds: number): Promise<void> {
  const latencyMs = 20;
  const runs = await interleave(rig, ['redis', 'hand', 'parse'], { records: RECORDS, latencyMs }, rounds);
  printTable(
    [`${latencyMs} ms of latency`, 'Median ms', 'Times pages x latency'],
    Object.entries(runs).map(([name, own]) => [
      CONTENDERS[name]!,
      whole(median(own, 'ms')),
      (median(own, 'ms') / (own[0]!.requests * latencyMs)).toFixed(2),
    ]),
  );
}

export async function scale(rig: Rig, rounds: number): Promise<void> {
  const rows = [];
  for (const order of ['asc', 'desc'] as const) {
    for (const records of [RECORDS, 10 * RECORDS]) {
      const runs = (await interleave(rig, ['redis'], { records, order }, rounds)).redis!;
      const polls = [];
      for (const minutes of POLL_MINUTES) {
        const job = { records, order, target: runs.at(-1)!.target, aheadMs: minutes * 60_000 };
        polls.push((await rig.measure('redis', job)).requests);
      }
      const figures = [median(runs, 'ms'), median(runs, 'peakMb'), median(runs, 'stateBytes') / 1000];
      rows.push([order, whole(records), ...figures.map(whole), polls.join(', ')]);
    }
  }
  const polls = `Requests of idle polls after ${POLL_MINUTES.join(', ')} minutes`;
  printTable(['Order', 'Records', 'Median ms', 'Peak MB', 'Stored state, kB', polls], rows);
}
