import type { Version } from '../api/collection.js';
import type { ApiEvent } from '../api/events.js';
import { type Query, type ErrorReply, type SimulatedReply, isFirstPage } from '../api/pages.js';
import { DAY, START } from '../api/times.js';

/** A violated guarantee. Its message is the last line of the log. */
export class Violation extends Error {}

/** Of a longer log, only the start and the end are printed. */
const MAX_LINES = 80;

/** What happened, in order. Lines are formatted lazily, as most logs are never printed. */
export class SimulationLog {
  readonly #lines: (() => string)[] = [];

  add(line: () => string): void {
    this.#lines.push(line);
  }

  lines(): string[] {
    const lines = this.#lines.map((line) => line());
    const cut = lines.length - MAX_LINES;
    return cut > 0 ? lines.toSpliced(MAX_LINES - 20, cut, `... ${cut} more lines ...`) : lines;
  }
}

/** A time of day, with its distance in days from the first day. */
export function clock(time: number): string {
  const days = Math.floor(time / DAY) - Math.floor(START / DAY);
  const text = new Date(time).toISOString().slice(11, 23).replace('.000', '');
  return days === 0 ? text : `${text}${days > 0 ? '+' : ''}${days}d`;
}

export function span(ms: number): string {
  const units = [
    ['d', DAY],
    ['h', 3_600_000],
    ['m', 60_000],
    ['s', 1000],
    ['ms', 1],
  ] as const;
  const [unit, size] = units.find(([, length]) => ms % length === 0) ?? units[4];
  return `${ms / size}${unit}`;
}

/** `102` is a record's first version, and `102v2` its second. */
export function nameOf({ id, revision, deleted }: Version): string {
  if (deleted) return `the delete of ${id}`;
  return revision === 1 ? `${id}` : `${id}v${revision}`;
}

export function listed(names: readonly string[]): string {
  if (names.length === 0) return 'nothing';
  return names.length > 12 ? `${names.slice(0, 10).join(', ')} and ${names.length - 10} more` : names.join(', ');
}

/** `undefined` for an event that shows only in what it does to a request. */
export function describeEvent(event: ApiEvent, versions: readonly Version[], now: number): (() => string) | undefined {
  if (event.type === 'tick') return () => `${span(event.ms)} pass: it is ${clock(now)}`;
  if (event.type === 'expire') return () => 'every position expires';
  if (event.type === 'clocks') {
    const what = event.headerOnly ? 'the Date header' : "the API's clock";
    return () => `${what} says ${event.ahead.map((ms) => clock(now + ms)).join(' or ')}`;
  }
  if (event.type === 'otherList')
    return () =>
      `another list takes its place, with ${listed(versions.map((row) => `${row.id} (${clock(row.time)})`))}`;
  const [first] = versions;
  if (!first) return undefined;
  return () => {
    const subject = `${listed(versions.map(({ id }) => `${id}`))} ${versions.length > 1 ? 'are' : 'is'}`;
    if (event.type === 'delete') return `${subject} deleted`;
    if (event.type === 'silentUpdate') return `${subject} updated to ${listed(versions.map(nameOf))}, with no new time`;
    const what = event.type === 'update' ? `updated to ${listed(versions.map(nameOf))}` : 'inserted';
    const off = first.time < now ? `, ${span(now - first.time)} late` : first.time > now ? ', in the future' : '';
    return `${subject} ${what}, dated ${[...new Set(versions.map(({ time }) => clock(time)))].join(', ')}${off}`;
  };
}

const FAULT_NOTES: Readonly<Record<string, string>> = {
  replay: 'an earlier page again',
  short: 'a short page',
  empty: 'an empty page',
  outage: 'an outage that looks like the end',
  reorder: 'a page out of turn',
};

export function describeRequest(who: string, query: Query | ErrorReply, reply: SimulatedReply): string {
  let answer: string;
  if ('rows' in reply) {
    const note = reply.fault ? ` (${FAULT_NOTES[reply.fault]})` : reply.more ? '' : ' (the end)';
    answer = listed(reply.rows.map(nameOf)) + note;
  } else answer = reply.status === 'reset' ? 'the connection is reset' : `${reply.status}, ${reply.reason}`;
  return `${who} asks for ${'status' in query ? 'something unreadable' : describeQuery(query)}: ${answer}`;
}

function describeQuery(query: Query): string {
  const { since, until, after, offset, page } = query;
  if (isFirstPage(query)) {
    const range =
      (since === undefined ? '' : ` since ${clock(since)}`) + (until === undefined ? '' : ` until ${clock(until)}`);
    return query.syncToken === undefined ? `the first page${range}` : 'what has changed';
  }
  if (after) return `what follows ${after.id ?? clock(after.time)}`;
  return offset ? `offset ${offset}` : page ? `page ${page}` : 'the next page';
}
