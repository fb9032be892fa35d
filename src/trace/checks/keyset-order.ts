import { pagesOf } from '../walk.js';
import { type Check, seen } from './check.js';
import { distance, orderOf } from './keyset-gap.js';

export const keysetOrder: Check = {
  invariant: 'INV-KEYSET-002',
  code: 'KEYSET_ORDER_BROKEN',
  severity: 'ERROR',
  run(walk, { report }) {
    const order = orderOf(walk);
    if (!order) return;
    for (const step of pagesOf(walk)) {
      const pair = step.keys?.breaks[order];
      if (pair) {
        report('PROVEN', () => ({
          message: `The keys of page ${step.page} are not in ${order}ending order, so its last key is no safe place to go on from.`,
          steps: [step],
          evidence: [
            seen(step, 'response.key_before', pair.keys[0]),
            seen(step, `items[${pair.index}].key`, pair.keys[1]),
          ],
        }));
      } else if ((distance(step.after, step.keys?.first, order) ?? 0) < 0) {
        // An inclusive filter by time is often cut to the second or the day, and then starts a little early.
        if (walk.overlaps) continue;
        report('PROVEN', () => ({
          message: `Page ${step.page} starts before the key that it was asked to follow. The API may ignore that key.`,
          steps: [step],
          evidence: [seen(step, 'request.after', step.after), seen(step, 'response.first_key', step.keys!.first)],
        }));
      }
    }
  },
};
