import { sameToken, saysEnd, transitions } from '../walk.js';
import { type Check, seen } from './check.js';

export const cursorMismatch: Check = {
  invariant: 'INV-CURSOR-001',
  code: 'CURSOR_CONTINUATION_MISMATCH',
  severity: 'ERROR',
  presets: ['cursor', 'link'],
  blind: {
    code: 'CURSOR_CONTINUATION_NOT_OBSERVABLE',
    message: (count) =>
      `In ${count} step(s) the token was not found in the response or in the next request. Set --next and --cursor, or another --preset.`,
  },
  run({ steps, pass }, { report, unseen }) {
    for (const [before, step] of transitions(steps)) {
      if (before.next === undefined || step.sent === undefined) {
        if (!pass?.trusted) unseen();
      } else if (!saysEnd(before.next) && !sameToken(before.next, step.sent) && !sameToken(before.sent, step.sent)) {
        report('PROVEN', () => ({
          message: `Page ${before.page} handed out one token, and page ${step.page} asked for another.`,
          steps: [before, step],
          evidence: [seen(before, 'response.next_cursor', before.next), seen(step, 'request.cursor', step.sent)],
        }));
      }
    }
  },
};
