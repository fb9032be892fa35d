import type { Untyped } from '../../core/values/field.js';

/** A unit to which the simulated API can cut its times. */
export type TimePrecision = 'second' | 'minute' | 'day';

/**
 * How the simulated API spells times: ISO text, `'sql'` (`2040-01-01 12:00:00.000`, in UTC), an epoch unit, a sequence
 * that gains 1 a change and 1 a millisecond, or by your function. With `'none'`, records have no time.
 */
export type SimulatedTimeSpelling = 'iso' | 'sql' | 's' | 'ms' | 'us' | 'sequence' | 'none' | ((time: Date) => string | number);

interface TimeSettings {
  readonly times: SimulatedTimeSpelling;
  readonly precision?: TimePrecision | undefined;
}

export const HOUR: number = 3_600_000;
export const DAY: number = 86_400_000;
/** Where the virtual clock starts. */
export const START: number = Date.UTC(2040, 0, 1, 12);
/** A sequence's value at `START`, high enough to stay positive. */
const SEQUENCE_START = 500_000_000_000;

/** The length of each precision's unit, in milliseconds. */
export const PRECISIONS: Readonly<Record<TimePrecision, number>> = { second: 1000, minute: 60_000, day: DAY };
/** How many characters of an ISO time each precision keeps. */
const ISO_LENGTHS: Readonly<Record<TimePrecision, number>> = { second: 19, minute: 16, day: 10 };
const ZONELESS = /^\d{4}-\d\d-\d\d[T ][\d:.]+$/;

export function fromEpoch(value: number, unit: 's' | 'ms' | 'us'): number {
  return unit === 's' ? value * 1000 : unit === 'us' ? value / 1000 : value;
}

/** A time as a database spells it: `2040-01-01 12:00:00.000`. */
export function sqlTime(time: number, precision: TimePrecision | undefined): string {
  return new Date(time)
    .toISOString()
    .slice(0, precision ? ISO_LENGTHS[precision] : -1)
    .replace('T', ' ');
}

/** The coarsest unit whose first and last millisecond a user's function spells alike. */
export function precisionOfSpelling(spell: (time: Date) => unknown): TimePrecision | undefined {
  const midnight = START - 12 * HOUR;
  return (['day', 'minute', 'second'] as const).find(
    (unit) => spell(new Date(midnight)) === spell(new Date(midnight + PRECISIONS[unit] - 1)),
  );
}

/** Converts between epoch milliseconds and one API's spelling of times. */
export class TimeCodec {
  readonly #settings: TimeSettings;
  /** What a user's function has returned, since it has no inverse. */
  readonly #spelled = new Map<string, number>();

  constructor(settings: TimeSettings) {
    this.#settings = settings;
  }

  spell(time: number): string | number {
    const { times, precision } = this.#settings;
    if (typeof times === 'function') {
      const value = times(new Date(time));
      this.#spelled.set(String(value), time);
      return value;
    }
    if (times === 'sql') return sqlTime(time, precision);
    if (times === 'sequence') return time - START + SEQUENCE_START;
    if (times !== 'iso') return times === 's' ? time / 1000 : times === 'us' ? time * 1000 : time;
    const text = new Date(time).toISOString();
    return precision ? text.slice(0, ISO_LENGTHS[precision]) + (precision === 'day' ? '' : 'Z') : text;
  }

  /** Takes the API's own spelling or an ISO time, which is in UTC if it names no zone. `NaN` for anything else. */
  read(value: Untyped): number {
    const { times } = this.#settings;
    if (value instanceof Date) return value.getTime();
    const spelled = typeof times === 'function' ? this.#spelled.get(String(value)) : undefined;
    if (spelled !== undefined) return spelled;
    const number = value === '' ? NaN : Number(value);
    if (Number.isNaN(number)) return Date.parse(ZONELESS.test(value) ? `${value}Z` : value);
    if (typeof times === 'function') return Math.round(number * (START / Number(times(new Date(START)))));
    if (times === 'sequence') return number - SEQUENCE_START + START;
    return times === 's' || times === 'ms' || times === 'us' ? fromEpoch(number, times) : NaN;
  }
}
