import { expect, test } from 'vitest';
import { launchScript } from '../support/process.js';

test('the example sets a record aside and replays it', async () => {
  const example = launchScript('examples/operations/dead-letters.ts');
  expect([(await example.exited)[0], example.output()]).toEqual([
    0,
    expect.stringMatching(/^1 delivered, 1 set aside\n2: it does not fit the schema \(fare: .*\)\n\[2\.75,2\.75\]\n$/),
  ]);
});
