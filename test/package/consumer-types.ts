// Compiled against the installed package. An expected error that does not come fails the compilation too.
import { concatMap, pipe, retry } from 'rxjs';
import {
  type Progress,
  cursorPaginate,
  dedupeByWatermark,
  filterRecords,
  httpSource,
  keysetPaginate,
  mapRecords,
  memorySink,
  offsetPaginate,
  pageBudget,
  readPages,
  rewindOnExpire,
  sync,
  traceTap,
} from 'rx-pagesync';

type Tap = { id: string; at: string; card?: { token: string } };
const api = httpSource<Tap, { page: { next: string } }>({ url: 'https://afc.example' });
const keyset = keysetPaginate(api, { key: ['at', 'id'] });
const [budget, rewind, trace] = [pageBudget(1), rewindOnExpire(), traceTap('trace.jsonl')];

// @ts-expect-error A mistyped key.
keysetPaginate(api, { key: ['at', 'idd'] });
// @ts-expect-error A mistyped key.
offsetPaginate(api, { key: 'card.tokn', limit: 5 });
cursorPaginate(api, { next: 'page.next' });
// @ts-expect-error A mistyped path in the body.
cursorPaginate(api, { next: 'page.nxt' });

pipe(keyset, budget, rewind, trace, retry(1), dedupeByWatermark({ id: 'card.token', time: (tap) => tap.at }));
// @ts-expect-error Hoisted operators keep the check on.
pipe(keyset, budget, rewind, trace, dedupeByWatermark({ id: 'id', time: 'att' }));
// @ts-expect-error Not a duration.
pipe(keyset, dedupeByWatermark({ id: 'id', lookback: '5 minutes' }));

const lengths = pipe(
  keyset,
  concatMap(async (page) => page),
  filterRecords((tap) => tap.card),
  mapRecords(async (tap) => ({ length: tap.id.length })),
);
readPages(lengths).subscribe((page) => page.records satisfies { length: number }[]);
sync(lengths, memorySink()).subscribe((progress) => progress satisfies Progress);
// @ts-expect-error The sink takes other records.
sync(lengths, memorySink<Tap>());
