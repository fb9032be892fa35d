import { DAY, HOUR } from '../api/times.js';
import type { Environment, ServedRequest } from './environment.js';
import { Violation } from './log.js';

/** Longer than any record is dated ahead. */
const QUIET_SPELL = 32 * DAY;

/** Lets so many milliseconds pass, and walks once. False if the walk ended with a named error. */
export type Poll = (after: number) => Promise<boolean>;

/**
 * Polls a quiet API until every record is old, and then checks the cost: an idle poll takes one request, or two when it
 * makes a control request, which is due after an hour.
 */
export async function checkIdlePolls(env: Environment, poll: Poll, settleDoubt: () => Promise<boolean>): Promise<void> {
  const { settings, live } = env.simulator.collection;
  const spell = QUIET_SPELL + settings.lateness;
  const step = Math.min(spell / 2, settings.since.maxAge / 2);
  for (let passed = 0; passed < spell; passed += step) if (!(await poll(step))) return;
  if (!(await settleDoubt())) return;
  // Without a clock and a filter, or while it doubts the API, a poll has to read records again.
  if (!settings.filters || settings.times === 'sequence' || env.alarms.length > 0) return;

  const measure = async (after: number, allowed: number): Promise<ServedRequest[]> => {
    const before = env.exchanges.length;
    await poll(after);
    const made = env.exchanges.slice(before);
    if (made.length <= allowed) return made;
    throw new Violation(`an idle poll took ${made.length} requests, where ${allowed} will do`);
  };
  const hourly = await measure(HOUR + 1000, 2);
  // A budget that has no room for the control request has said so.
  if (env.alarms.length > 0) return;
  // A feed has no floor to check, and an API that limits `since` refuses to list records this old.
  const canBeChecked = !settings.feed && settings.since.maxAge === Infinity;
  if (canBeChecked && live.some(env.oracle.delivered) && hourly.every(({ listing }) => listing.rows.length === 0))
    throw new Violation('an hour passed with no control request: no request asked for a record that the sink holds');
  await measure(1000, 1);
}
