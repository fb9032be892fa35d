import * as fc from 'fast-check';
import { pipe } from 'rxjs';
import { cursorPaginate, dedupeByWatermark, keysetPaginate, rewindOnExpire } from 'rx-pagesync';
import { type SinkFixture, exactlyOnce } from 'rx-pagesync/testing';

/** Plays `numRuns` fuzzed histories against a real store: of a keyset API for an even seed, else of a cursor API. */
export function fuzzSink(sink: () => SinkFixture | Promise<SinkFixture>, seed: number, numRuns: number) {
  const style = seed % 2 === 0 ? 'keyset' : 'cursor';
  const property = exactlyOnce({
    api: { style },
    pipeline: (source) =>
      pipe(
        style === 'keyset'
          ? keysetPaginate(source, { key: ['updatedAt', 'id'] })
          : cursorPaginate(source, { next: 'next' }),
        rewindOnExpire({ maxRewinds: 50 }),
        dedupeByWatermark({ time: 'updatedAt', id: 'id' }),
      ),
    sink,
    stallTimeout: '2m',
  });
  // Shrinking on a real server takes too long for CI.
  return fc.assert(property, { seed, numRuns, endOnFailure: true });
}
