import { idReader } from '../../core/values/ids.js';
import { stringifyJson } from '../../core/values/json.js';
import { SECOND, fromMilliseconds, parseHttpDate } from '../../core/values/time.js';
import type { ProbeAnswer, ProbeClient } from '../client.js';
import { valueAt } from '../fields.js';
import { NAME, type ProbeOptions } from '../options.js';
import type { ProbeClaim } from '../report.js';
import type { ProbeTarget } from '../target.js';
import type { QueryParameters } from '../template.js';
import { type TimeField, timeFieldsOf } from '../times.js';
import type { Shape } from './shape.js';

export interface ListedRecord {
  readonly id: string;
  readonly record: unknown;
}

/** An answer, read as a page. It has no rows if it has a `failure`. */
export interface ListReply extends ProbeAnswer {
  readonly rows: readonly ListedRecord[];
}

/** What the experiments of one probe share. */
export interface Probing {
  readonly target: ProbeTarget;
  readonly client: ProbeClient;
  readonly hints: ProbeOptions;
  readonly claims: ProbeClaim[];
}

export function sameIds(a: readonly ListedRecord[], b: readonly ListedRecord[]): boolean {
  return a.length === b.length && a.every(({ id }, index) => id === b[index]!.id);
}

/** A parameter that no API knows. */
const CONTROL = { pagesync_probe: '1' };

/** The status and the words of a response, without the numbers and the parameters that it may quote. */
function wordingOf({ status, body }: ProbeAnswer, query: QueryParameters): string {
  const words = (text: string): string[] => text.match(/\p{L}+/gu) ?? [];
  const quoted = new Set(words(Object.entries(query).join()));
  return [status, ...words(stringifyJson(body ?? '')).filter((word) => !quoted.has(word))].join();
}

/** The list under test. It reads pages, and remembers every record that any experiment has brought up. */
export class ProbedList implements Probing {
  readonly target: ProbeTarget;
  readonly client: ProbeClient;
  readonly hints: ProbeOptions;
  readonly claims: ProbeClaim[];
  readonly shape: Shape;
  /** The reply to the address as it was given. */
  readonly first: ListReply;
  /** For each id, the reply that first had it. */
  readonly seen: Map<string, ListReply> = new Map();
  /** The ids of records that were changed while the probe ran. Comparisons leave them out. */
  readonly changed: Set<string> = new Set();
  /** The templates, as the conventions spell them, that the API has been shown to take. */
  readonly taken: Set<string> = new Set();
  /** The reply to a parameter that no API knows, if it is not the usual one. Candidates must then go one by one. */
  #refusal: string | undefined;
  /** Whether an empty page has come as `null`. */
  emptyIsNull: boolean = false;
  readonly #readId: (record: unknown) => string | undefined;
  readonly #times: readonly TimeField[];
  readonly #startedAt: number | undefined;

  constructor({ target, client, hints, claims }: Probing, shape: Shape, first: ProbeAnswer) {
    this.target = target;
    this.client = client;
    this.hints = hints;
    this.claims = claims;
    this.shape = shape;
    this.#readId = idReader(NAME, shape.id);
    this.#times = timeFieldsOf(valueAt(first.body, shape.records), hints.time).filter(
      ({ meaning }) => meaning !== 'other',
    );
    this.#startedAt = parseHttpDate(first.headers.date);
    this.first = this.#toReply(first);
  }

  get strict(): boolean {
    return this.#refusal !== undefined;
  }

  /** Finds out what the API does with a parameter that it does not know. */
  async sendControl(): Promise<void> {
    const reply = await this.guess(CONTROL);
    if (reply.rows.length !== this.first.rows.length) this.#refusal = wordingOf(reply, CONTROL);
  }

  /** Whether the API has answered these parameters just as it does one that it does not know. */
  isRefusalOf(query: QueryParameters, reply: ListReply): boolean {
    return reply.rows.length === 0 && wordingOf(reply, query) === this.#refusal;
  }

  /** Reads a page by parameters that are known to work, or by a link. */
  async read(where: QueryParameters | URL): Promise<ListReply> {
    return this.#toReply(await this.client.get(where, false));
  }

  /** Reads a page by parameters that the API may refuse. */
  async guess(where: QueryParameters | URL): Promise<ListReply> {
    return this.#toReply(await this.client.get(where, true));
  }

  timesOf(rows: readonly ListedRecord[]): TimeField[] {
    return timeFieldsOf(
      rows.map(({ record }) => record),
      this.hints.time,
    );
  }

  /** The rows that have not changed during the probe. */
  settled(rows: readonly ListedRecord[]): ListedRecord[] {
    return rows.filter(({ id }) => !this.changed.has(id));
  }

  #toReply(answer: ProbeAnswer): ListReply {
    if (answer.failure !== undefined) return { ...answer, rows: [] };
    const found: unknown = valueAt(answer.body, this.shape.records);
    const records = found ?? (found === null && []);
    if (!Array.isArray(records)) return { ...answer, rows: [], failure: 'The response has no array of records.' };
    const rows = records.map((record: unknown) => ({ id: this.#readId(record)!, record }));
    if (rows.some(({ id }) => id === undefined)) return { ...answer, rows: [], failure: 'A record has no id.' };

    const reply = { ...answer, rows };
    this.emptyIsNull ||= found === null;
    this.client.requests[answer.number - 1]!.records = rows.length;
    for (const { id } of rows) if (!this.seen.has(id)) this.seen.set(id, reply);
    this.#noteChanges(reply);
    return reply;
  }

  #noteChanges({ rows, headers }: ListReply): void {
    const now = parseHttpDate(headers.date);
    if (now === undefined || this.#startedAt === undefined || now === this.#startedAt) return;
    // The `Date` header is rounded down to the second.
    const [from, to] = [fromMilliseconds(this.#startedAt) + SECOND, fromMilliseconds(now) + SECOND];
    for (const { id, record } of rows) {
      const times = this.#times.map(({ read }) => read(record));
      if (times.some((time) => time !== undefined && time >= from && time < to)) this.changed.add(id);
    }
  }
}
