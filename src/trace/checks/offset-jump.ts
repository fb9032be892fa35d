import { toInteger, transitions } from '../walk.js';
import { type Check, seen } from './check.js';

export const offsetJump: Check = {
  invariant: 'INV-OFFSET-001',
  code: 'OFFSET_JUMP',
  severity: 'ERROR',
  presets: ['offset'],
  blind: {
    code: 'OFFSET_NOT_OBSERVABLE',
    message: (count) => `In ${count} step(s) an offset or the items were not found. Set --offset and --items.`,
  },
  run({ steps, overlaps }, { report, unseen }) {
    if (overlaps) return;
    let countsItems = false;
    let reported = false;
    for (const [before, step] of transitions(steps)) {
      const [from, to] = [toInteger(before.sent), toInteger(step.sent)];
      if (from === undefined || to === undefined || before.count === undefined) {
        unseen();
        continue;
      }
      const due = from + BigInt(before.count);
      if (to === due) countsItems = true;
      else if (!reported) {
        reported = true;
        const doubt = countsItems ? '' : ' No earlier step shows that this offset counts items.';
        report(countsItems ? 'PROVEN' : 'SUSPICIOUS', () => ({
          message: `After ${before.count} item(s) from offset ${from}, offset ${due} was due, but ${to} was asked for.${doubt}`,
          steps: [before, step],
          evidence: [
            seen(before, 'request.offset', before.sent),
            seen(before, 'response.items.count', before.count),
            seen(step, 'request.offset', step.sent),
            { path: 'trace.expected_offset', value: Number(due) },
          ],
        }));
      }
    }
  },
};
