import { type Step, saysEnd } from '../walk.js';
import { type Check, seen } from './check.js';

/** Why a return to an earlier token may be harmless. `lap` runs from that token to the request before its return. */
function doubt(lap: readonly Step[], fromStart: boolean): string {
  if (lap.some((step) => !step.ok)) return ' A request failed in between, so the client may have gone back on purpose.';
  const { next } = lap.at(-1)!;
  return fromStart && (next === undefined || saysEnd(next))
    ? ' The page before offered no token, so this may be a second walk.'
    : '';
}

export const cursorCycle: Check = {
  invariant: 'INV-CURSOR-003',
  code: 'CURSOR_CYCLE',
  severity: 'ERROR',
  presets: ['cursor', 'link'],
  run({ steps, pass }, { report }) {
    const firstUse = new Map<string | null, number>();
    for (const [index, step] of steps.entries()) {
      if (!step.ok || step.sent === undefined) continue;
      const token = step.sent === null ? null : String(step.sent);
      const first = firstUse.get(token) ?? index;
      firstUse.set(token, first);
      if (index - first < 2 || (pass && step.marks.has('repeat'))) continue;
      const start = steps[first]!;
      const excuse = doubt(steps.slice(first, index), first === 0);
      return report(excuse ? 'SUSPICIOUS' : 'PROVEN', () => ({
        message: `Page ${step.page} comes back to the token of page ${start.page}.${excuse}`,
        steps: [start, step],
        evidence: [seen(start, 'request.cursor', start.sent), seen(step, 'request.cursor', step.sent)],
      }));
    }
  },
};
