import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { dedupeByWatermark, keysetPaginate, memorySink, rewindOnExpire, traceTap } from 'rx-pagesync';
import { checkTrace, formatReport } from 'rx-pagesync/trace';
import { pipe } from 'rxjs';
import { expect, onTestFinished, test } from 'vitest';
import { CHECKS } from '../../src/trace/checks/index.js';
import { type Row, failOn, listApi, row, run } from '../support/lists.js';
import { ROOT, tempDir } from '../support/process.js';
import { check, line } from './traces.js';

const DOC = readFileSync(join(ROOT, 'docs/traces.md'), 'utf8');

test('shows what a pipeline with a rewind really gives', async () => {
  const dir = tempDir();
  onTestFinished(dir.remove);
  const file = join(dir.path, 'taps.trace.jsonl');
  const list = listApi([1, 2, 3, 4, 5, 6].map((n) => row(n, n)));
  list.before = failOn([3]);
  const api = list.source;

  const taps = pipe(
    keysetPaginate(api, { key: ['ts', 'id'] }),
    rewindOnExpire(),
    dedupeByWatermark<Row>({ time: 'ts', id: 'id' }),
    traceTap(file, { fields: ['id', 'ts'] }),
  );
  await run(taps, memorySink());

  const report = await checkTrace(file);
  const text = formatReport(report, 'terminal');
  expect(DOC).toContain(text);
});

test('shows what a naive offset loop really gives', async () => {
  const lines = [line('offset=0', [105, 104, 103]), line('offset=3', [103, 102, 101]), line('offset=7', [])];
  expect(DOC).toContain(formatReport(await check(lines, { preset: 'offset' })));
});

test('names every code', () => {
  const codes = CHECKS.flatMap(({ code, blind }) => [code, blind?.code ?? []].flat());
  expect(codes.filter((code) => !DOC.includes(`\`${code}\``))).toEqual([]);
});
