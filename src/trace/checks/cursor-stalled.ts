import { type Step, sameToken, transitions } from '../walk.js';
import { type Check, seen } from './check.js';

function cause(before: Step): string {
  if (before.next === undefined) return '';
  return sameToken(before.next, before.sent)
    ? ' The API handed the same token back.'
    : ' The client did not use the token that it was given.';
}

export const cursorStalled: Check = {
  invariant: 'INV-CURSOR-002',
  code: 'CURSOR_STALLED',
  severity: 'ERROR',
  presets: ['cursor', 'link'],
  blind: {
    code: 'CURSOR_STALL_NOT_OBSERVABLE',
    message: (count) => `In ${count} step(s) neither request shows a token, so a stall would go unseen. Set --cursor.`,
  },
  run({ steps, pass }, { report, unseen }) {
    const stalled = new Set<string>();
    for (const [before, step] of transitions(steps)) {
      if (before.sent === undefined && step.sent === undefined && !pass?.trusted) unseen();
      if (!sameToken(before.sent, step.sent)) continue;
      if (stalled.has(String(step.sent))) continue;
      stalled.add(String(step.sent));
      report('PROVEN', () => ({
        message: `Page ${step.page} asks again for the token of page ${before.page}, which had succeeded: a repeat, not a retry.${cause(before)}`,
        steps: [before, step],
        evidence: [
          seen(before, 'request.cursor', before.sent),
          ...(before.next === undefined ? [] : [seen(before, 'response.next_cursor', before.next)]),
          seen(step, 'request.cursor', step.sent),
        ],
      }));
    }
  },
};
