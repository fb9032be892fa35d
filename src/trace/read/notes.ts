import { isObject } from '../../core/values/is-object.js';
import { NOTES_FORMAT, type TraceNotes } from '../format.js';
import { badTrace } from './exchange.js';

type Test = (value: unknown) => boolean;

const text: Test = (value) => typeof value === 'string';
const name: Test = (value) => text(value) && value !== '';
const count: Test = (value) => Number.isSafeInteger(value) && (value as number) >= 0;
const listOf =
  (test: Test): Test =>
  (value) =>
    Array.isArray(value) && value.every(test);
const oneOf =
  (...choices: unknown[]): Test =>
  (value) =>
    choices.includes(value);

const REQUIRED = Object.entries<Test>({
  v: oneOf(NOTES_FORMAT),
  session: text,
  list: text,
  paginator: text,
  walk: count,
  pass: count,
  depth: count,
  outcome: oneOf('page', 'dropped', 'retry', 'expired', 'failed', 'end', 'side'),
});

const OPTIONAL = Object.entries<Test>({
  startedAt: Number.isFinite,
  durationMs: Number.isFinite,
  waitedMs: Number.isFinite,
  error: text,
  stop: text,
  position: isObject,
  from: text,
  to: text,
  end: oneOf('list', 'range', 'cap'),
  items: listOf(text),
  records: Array.isArray,
  fields: listOf(text),
  id: listOf(name),
  time: name,
  key: listOf(name),
  order: oneOf('asc', 'desc'),
  overlaps: oneOf(true, false),
});

/** Checks the `pagesync` member of a line. */
export function readNotes(notes: unknown, where: string): TraceNotes {
  const broken = (field: string): never => {
    throw badTrace(
      `${where}: ${field} is not as traceTap writes it. Use --ignore-notes to check the trace without it.`,
    );
  };
  if (!isObject(notes)) return broken('pagesync');
  if (typeof notes.v === 'number' && notes.v > NOTES_FORMAT) {
    throw badTrace(`${where} was written by a newer rx-pagesync (format ${notes.v}). Upgrade, or use --ignore-notes.`);
  }
  for (const [field, test] of REQUIRED) if (!test(notes[field])) broken(`pagesync.${field}`);
  for (const [field, test] of OPTIONAL) if (field in notes && !test(notes[field])) broken(`pagesync.${field}`);
  return notes as unknown as TraceNotes;
}
