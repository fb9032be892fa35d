import { fileSink, readStatus, requestScan } from 'rx-pagesync';
import { expect, test } from 'vitest';
import { recordsIn, tempFile } from '../sinks/file/support.js';
import { until } from '../support/process.js';
import { pagesync, start, tapAt, tapsApi } from './support.js';

const MODULE = 'test/cli/mirror-module.ts';

async function setUp(...flags: string[]) {
  const api = await tapsApi([1, 2, 3, 4].map((id) => tapAt(id)));
  const env = { API_URL: api.url, FILE: tempFile() };
  const command = (words: string, ...more: string[]) => pagesync([...words.split(' '), MODULE, ...more, ...flags], env);
  return { api, env, command, deleted: () => recordsIn(env.FILE).flatMap((line) => line._pagesync?.id ?? []) };
}

test('scan, explain and deletes take a hold to its release, and the sync runs on', async () => {
  const { api, env, command, deleted } = await setUp();
  const running = start(['run', MODULE, '--every', '300ms'], env);
  await running.says('"done":true');
  api.rows = api.rows.slice(2);
  expect((await command('scan')).stdout).toMatch(/is due. It begins with the next run/);
  await running.says('DELETES_HELD');

  const [explained, listed, refused, status] = await Promise.all([
    command('explain', '1'),
    command('deletes list'),
    command('deletes release'),
    command('status'),
  ]);
  expect(explained.stdout).toMatch(/^"1" in .*: held\n.*version of 2025-01-01[^]*Next: .*deletes release --yes/);
  expect(listed.stdout).toMatch(/has held 2 deletes since .*\n.*more than maxDeletes.*\n {2}1\n {2}2\n$/);
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining('Add --yes') });
  expect(status.stdout).toMatch(
    /index +4 live ids\nlast scan +1, ended .*2 missed, 0 deleted\n.*\nheld deletes +2 since/,
  );
  expect((await readStatus(fileSink(env.FILE))).mirror!.held).toMatchObject({ released: false });

  expect(await command('deletes release', '--yes')).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^Released 2/),
  });
  await requestScan(fileSink(env.FILE));
  await until('the deletes', () => deleted().length === 2);
  running.child.kill('SIGTERM');
  expect(await running.result).toMatchObject({ code: 0, stdout: expect.not.stringContaining('"event":"error"') });
});

test('they reach the children of a stream', async () => {
  const { api, env, command } = await setUp('--stream', 'cards', '--json');
  await command('run');
  api.rows = api.rows.slice(2);
  await requestScan(fileSink(env.FILE, { name: 'cards' }));
  await command('run');
  const [explained, listed] = await Promise.all([command('explain', '2'), command('deletes list')]);
  expect(explained.lines()).toMatchObject([{ status: 'held', child: 'north' }]);
  expect(listed.lines()).toMatchObject([{ count: 2, deletes: ['1', '2'].map((id) => ({ id, child: 'north' })) }]);
  await command('reset', '--yes');
  expect((await command('explain', '2')).lines()).toMatchObject([{ status: 'missed', child: 'north' }]);
});

test('scan refuses a sync that has no index', async () => {
  const { env } = await setUp();
  await pagesync(['run', 'test/cli/file-module.ts'], env);
  expect(await pagesync(['scan', MODULE], env)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('Add reconcile'),
  });
});
