import { existsSync, readFileSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import { tempDir } from '../../support/process.js';

/** A path in a folder that ends with the current test. */
export function tempFile(name = 'taps.jsonl') {
  const dir = tempDir();
  onTestFinished(dir.remove);
  return join(dir.path, name);
}

/** Throws on a torn line. */
export function recordsIn(path: string) {
  const lines = (existsSync(path) ? readFileSync(path, 'utf8') : '').split('\n');
  if (lines.pop() !== '') throw new Error(`${path} does not end with a whole line`);
  return lines.map((line) => JSON.parse(line));
}

/** Every file beside `path`, with its bytes. */
export function folderOf(path: string) {
  const dir = dirname(path);
  return Object.fromEntries(readdirSync(dir).map((name) => [name, readFileSync(join(dir, name), 'latin1')]));
}
