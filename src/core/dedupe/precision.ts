import type { Mark, Precision } from '../checkpoint/watermark.js';
import { DAY, HOUR, MILLISECOND, MINUTE, SECOND, offsetIn, roundDown, toDate } from '../values/time.js';

/** The units of a fixed length, longest first. */
const UNITS: ReadonlyMap<Precision, bigint> = new Map<Precision, bigint>([
  ['day', DAY],
  ['hour', HOUR],
  ...([30, 20, 15, 10, 5] as const).map((minutes) => [minutes, BigInt(minutes) * MINUTE] as const),
  ['minute', MINUTE],
  ['second', SECOND],
]);
const SPELLED_OFFSET = /:\d\d[.,\d]* ?([+-])(\d\d)(?::?(\d\d))?\b/;

function spelledOffset(value: unknown): bigint {
  const [, sign = '+', hours = 0, minutes = 0] = (typeof value === 'string' && SPELLED_OFFSET.exec(value)) || [];
  return BigInt(`${sign}1`) * (BigInt(hours) * HOUR + BigInt(minutes) * MINUTE);
}

function lengthOf(unit: Precision): bigint {
  return UNITS.get(unit) ?? DAY;
}

function longestUnit(fits: (length: bigint) => boolean): Precision {
  return [...UNITS].find(([, length]) => fits(length))![0];
}

/** The start of the month, in UTC. */
function monthOf(ticks: bigint): bigint {
  return roundDown(ticks, DAY) - BigInt(toDate(ticks).getUTCDate() - 1) * DAY;
}

/**
 * The longest unit that a time in whole seconds may have been cut to: in UTC, in `zone`, or at the offset that it is
 * spelled with. It goes by the value, since many APIs spell a day as its midnight.
 */
export function precisionOf(ticks: bigint, spelling: () => unknown, zone: string | undefined): Precision {
  if (ticks % MINUTE !== 0n) return 'second';
  // Every zone's offset is a multiple of five minutes.
  if (ticks % (5n * MINUTE) !== 0n) return 'minute';
  const offsets = [0n, spelledOffset(spelling()), zone === undefined ? 0n : offsetIn(zone, ticks)];
  const localTimes = offsets.map((offset) => ticks + offset);
  if (localTimes.some((local) => local === monthOf(local))) return 'month';
  return longestUnit((length) => localTimes.some((local) => local % length === 0n));
}

/** Whether a time is a midnight: in UTC, in `zone`, or at the offset that it is spelled with. */
export function isMidnight(ticks: bigint, zone: string | undefined, spelling?: unknown): boolean {
  return lengthOf(precisionOf(ticks, () => spelling, zone)) === DAY;
}

/** Whether a time is a midnight, or is spelled with no seconds. */
export function isPlainlyCut(ticks: bigint, zone: string | undefined, spelling: unknown): boolean {
  if (ticks % MINUTE !== 0n) return false;
  const hasNoSeconds = typeof spelling === 'string' && /^\d{4}-/.test(spelling) && !/\d:\d\d:\d\d/.test(spelling);
  return hasNoSeconds || isMidnight(ticks, zone, spelling);
}

/** The longest unit that fits the times of both. */
export function finer(a: Precision | undefined, b: Precision): Precision {
  if (a === undefined || a === b) return b;
  return longestUnit((length) => lengthOf(a) % length === 0n && lengthOf(b) % length === 0n);
}

/** The unit that the times so far are taken to be cut to. */
export function unitOf({ precision = 'second', severalMonths }: Mark): Precision {
  return precision === 'month' && !severalMonths ? 'day' : precision;
}

/** A time at or below that of any record which is written at `instant` or later. */
export function earliestTimeAt(instant: bigint, mark: Mark): bigint {
  const { fractional, watermark } = mark;
  if (fractional) return instant;
  const unit = unitOf(mark);
  if (unit === 'second' || watermark === undefined) return roundDown(instant, SECOND);
  // The watermark is the start of a unit, in whatever zone. The millisecond is for a filter that excludes its bound.
  const elapsed = instant - watermark;
  if (unit === 'month') {
    // The zone's offset may have changed by an hour since.
    const offset = monthOf(watermark + DAY) - watermark;
    const start = monthOf(instant + offset - HOUR) - offset;
    return (elapsed >= 0n && start <= watermark ? watermark : start - HOUR) - MILLISECOND;
  }
  if (unit !== 'day') return watermark + roundDown(elapsed, lengthOf(unit)) - MILLISECOND;
  // A day may have 23 or 25 hours.
  const isSameDay = elapsed >= 0n && elapsed < DAY + HOUR;
  return watermark + (isSameDay ? 0n : roundDown(elapsed - HOUR, DAY) - HOUR) - MILLISECOND;
}
