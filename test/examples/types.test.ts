import { expect, test } from 'vitest';
import { ROOT, launch } from '../support/process.js';

test('the examples compile as a user would write them', async () => {
  const tsc = launch('node_modules/.bin/tsc', ['-p', 'examples'], { cwd: ROOT });
  const [status] = await tsc.exited;
  expect([tsc.output(), status]).toEqual(['', 0]);
});
