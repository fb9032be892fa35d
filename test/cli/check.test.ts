import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { ROOT, tempDir } from '../support/process.js';
import { jsonl, line } from '../trace/traces.js';

const dir = tempDir();
afterAll(dir.remove);

const BROKEN = jsonl([line('', [1], { next_cursor: 'a' }), line('cursor=b', [2])]);
const trace = join(dir.path, 'trace.jsonl');
writeFileSync(trace, BROKEN);

function check(args: string[], input = '') {
  const command = ['--import', 'tsx', 'src/cli/main.ts', 'check', ...args];
  return spawnSync(process.execPath, command, { cwd: ROOT, input, encoding: 'utf8' });
}

test('exits 1 on a proven error, and names its lines', () => {
  const { status, stdout } = check([trace]);
  expect(stdout).toContain('PROVEN ERROR CURSOR_CONTINUATION_MISMATCH at lines 1, 2');
  expect(status).toBe(1);
});

test('exits 0 on a clean trace from standard input, and says what that does not prove', () => {
  const lines = [line('', [{ t: 1, id: 2 }]), line('t=1&id=2', [])];
  const flags = '--preset keyset --key $.t --key $.id --after $.query.t --after $.query.id --has-more $.more';
  const { status, stdout } = check(['-', ...flags.split(' ')], jsonl(lines));
  expect(stdout).toMatch(/No findings\.\nA clean trace is no proof of completeness/);
  expect(status).toBe(0);
});

test.each([
  ['json', /^\{"schema_version":1,"tool":\{"name":"pagesync"/],
  ['html', /^<!doctype html>/],
])('writes %s to --output, and nothing else', (format, start) => {
  const output = join(dir.path, `report.${format}`);
  expect(check([trace, '--format', format, '--output', output])).toMatchObject({ status: 1, stdout: '', stderr: '' });
  expect(readFileSync(output, 'utf8')).toMatch(start);
});

test.each([
  [['-'], /^BAD_TRACE: Line 1 is not a JSON object/],
  [[dir.path], /^BAD_TRACE: The trace cannot be read: EISDIR/],
  [[trace, '--id', '$['], /^BAD_OPTIONS: .* is not a JSONPath/],
  [[trace, '--preset', 'token'], /Allowed choices are cursor, page, offset, link, keyset/],
  [[trace, '--output', trace], /that is the trace itself/],
])('exits 2 with a message and no stack: %#', (args, message) => {
  const { status, stdout, stderr } = check(args, 'nonsense\n');
  expect(stderr).toMatch(message);
  expect(stderr).not.toMatch(/^\s+at /m);
  expect([status, stdout, readFileSync(trace, 'utf8')]).toEqual([2, '', BROKEN]);
});
