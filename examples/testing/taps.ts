import { pipe } from 'rxjs';
import { type Source, dedupeByWatermark, keysetPaginate, rewindOnExpire } from 'rx-pagesync';

export type Tap = { transaction_id: number; tap_timestamp: string };

export const taps = (source: Source<Tap>) =>
  pipe(
    keysetPaginate(source, { key: ['tap_timestamp', 'transaction_id'] }),
    rewindOnExpire(),
    dedupeByWatermark({ time: 'tap_timestamp', id: 'transaction_id', lookback: '5m' }),
  );
