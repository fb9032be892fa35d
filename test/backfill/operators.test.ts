import { join } from 'node:path';
import { pipe } from 'rxjs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { type PageRequest, type Pipeline, skewAlarm, traceTap, verifyTotal } from 'rx-pagesync';
import { checkTrace } from 'rx-pagesync/trace';
import { type Row, listApi } from '../support/lists.js';
import { tempDir } from '../support/process.js';
import { fill, inRounds, memoryStore, pipelineOf, spread } from './support.js';

const ROWS = [...spread(40), ...spread(400, 400, 445, 40)];

describe.each(['asc', 'desc', 'any'] as const)('slices that split in %s order raise no false alarm in', (order) => {
  async function warningsOf(add: (pipeline: Pipeline<Row>) => Pipeline<Row>) {
    const api = listApi(ROWS, { size: 10, order: order === 'desc' ? order : 'asc' });
    api.before = inRounds().before;
    const { error, report } = await fill(add(pipelineOf(api, order)), memoryStore().sinkFor);
    expect([error, report.delivered]).toEqual([undefined, ROWS.length]);
    return report.warnings.map((warning) => warning.split(':')[0]);
  }

  test('skewAlarm', async () => {
    expect(await warningsOf((pipeline) => pipe(pipeline, skewAlarm()))).toEqual([]);
  });

  test('the check of their trace', async () => {
    const dir = tempDir();
    onTestFinished(dir.remove);
    const path = join(dir.path, 'trace.jsonl');
    await warningsOf((pipeline) => pipe(pipeline, traceTap(path)));
    expect((await checkTrace(path)).findings).toEqual([]);
  });

  test('verifyTotal', async () => {
    const manifest = ({ since, until }: Partial<PageRequest>) =>
      ROWS.filter(({ ts }) => new Date(ts) >= since! && new Date(ts) < until!).length;
    const warnings = await warningsOf((pipeline) => pipe(pipeline, verifyTotal({ id: 'id', manifest })));
    expect(warnings).toEqual(['TOTAL_UNCHECKED']);
  });
});
