import { spawnSync } from 'node:child_process';
import { appendFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { pagetraceProgram } from '../test/support/pagetrace.js';
import { ROOT, tempDir } from '../test/support/process.js';

const PAGES = 10_000;
const PAGE_SIZE = 100;
const IDS = PAGES * PAGE_SIZE;

const SHAPES: Record<string, (n: number) => object> = {
  'small records': (n) => ({ id: n, name: `item-${n}` }),
  'fare transactions': (n) => ({
    id: `txn_${n}`,
    updated_at: new Date(1.7e12 + n * 1000).toISOString(),
    amount: (n % 977) / 10,
    stop: `S${n % 300}`,
    card: { brand: 'visa', last4: '4242' },
  }),
};

/** A cursor walk whose last item repeats its first, so that a checker has to read all of it to give the right answer. */
function writeTrace(file: string, item: (n: number) => object): void {
  for (let page = 0; page < PAGES; page++) {
    const more = page < PAGES - 1;
    const items = Array.from({ length: PAGE_SIZE }, (_, index) => item((page * PAGE_SIZE + index) % (IDS - 1)));
    const request = { method: 'GET', url: `https://api.example/items${page ? `?cursor=c${page}` : ''}` };
    const body = { items, next_cursor: more ? `c${page + 1}` : null, has_more: more };
    appendFileSync(file, `${JSON.stringify({ v: 1, request, response: { status: 200, body } })}\n`);
  }
}

/** Seconds for the whole command, start-up included. */
function time([program, ...args]: readonly string[], file: string): number {
  const start = performance.now();
  const { stdout, stderr } = spawnSync(program!, [...args, 'check', file, '--format', 'json'], { encoding: 'utf8' });
  const seconds = (performance.now() - start) / 1000;
  const [finding, ...others] = JSON.parse(stdout || '{"findings":[]}').findings;
  if (finding?.code !== 'DUPLICATE_ITEM_ACROSS_PAGES' || others.length > 0)
    throw new Error(`${program} did not find the one duplicate:\n${stdout}${stderr}`);
  return seconds;
}

const median = (values: number[]): number => values.toSorted((a, b) => a - b)[values.length >> 1]!;

/** The built `pagesync check` beside the real `pagetrace check`, taking turns on one file. */
export async function check(rounds = 3): Promise<void> {
  const pagetrace = pagetraceProgram();
  if (!pagetrace) return;
  const commands = [[process.execPath, join(ROOT, 'dist/src/cli/main.js')], [pagetrace]];
  const dir = tempDir();
  try {
    console.log(`Checking ${IDS.toLocaleString('en')} ids on ${PAGES.toLocaleString('en')} pages, median of ${rounds}`);
    for (const [shape, item] of Object.entries(SHAPES)) {
      const file = join(dir.path, `${shape}.jsonl`);
      writeTrace(file, item);
      const times = Array.from({ length: rounds }, () => commands.map((command) => time(command, file)));
      const [ours, theirs] = commands.map((_, index) => median(times.map((round) => round[index]!)));
      const size = `${Math.round(statSync(file).size / 2 ** 20)} MiB`;
      console.log(
        `  ${shape} (${size}): pagesync ${ours!.toFixed(2)} s, pagetrace ${theirs!.toFixed(2)} s, ${(theirs! / ours!).toFixed(1)}x`,
      );
    }
  } finally {
    dir.remove();
  }
}
