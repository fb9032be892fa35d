import { PageSyncError, messageOf } from '../../core/values/errors.js';
import type { Untyped } from '../../core/values/field.js';
import {
  type Duration,
  badOption,
  checkFlag,
  checkFunction,
  checkOptions,
  toChoice,
  toCount,
  toMilliseconds,
} from '../../core/values/options.js';
import { DAY, type TimePrecision, type SimulatedTimeSpelling, precisionOfSpelling } from './times.js';

/** What the simulated API serves unless `fields`, `times` or `record` say otherwise. */
export interface SimulatedRecord {
  id: number;
  updatedAt: string;
  [more: string]: Untyped;
}

/** A simulated record's id. */
export type RecordId = string | number;

/** How the simulated API reads `since`. By default it serves the records changed at or after that time. */
export interface SinceOptions {
  /** Records at exactly that time are left out. Default: false. */
  readonly exclusive?: boolean | undefined;
  /** It is compared as text with times stored as `2040-01-01 12:00:00`, so an ISO time misses its own day. Default: false. */
  readonly asText?: boolean | undefined;
  /** It is read as an epoch time in this unit. `source` sends it in the unit of `times`, or else in milliseconds. */
  readonly unit?: 's' | 'ms' | 'us' | undefined;
  /** The time that it and `until` apply to. Default: `'updated'`. */
  readonly field?: 'updated' | 'created' | undefined;
  /** The oldest `since` that is taken. Default: no limit. */
  readonly maxAge?: Duration | undefined;
  /** An older one is refused with a 400, or raised to `maxAge` without a word. Default: `'refused'`. */
  readonly tooOld?: 'refused' | 'raised' | undefined;
}

/** One page of the simulated API, from which `body` and `headers` build a response. */
export interface SimulatedPage {
  readonly records: Untyped[];
  /** How many records the query matches, on all its pages. */
  readonly total: number;
  readonly hasMore: boolean;
  /** With cursors and links: the next page's token, or `undefined` on the last page. */
  readonly cursor: string | undefined;
  /** With links: the next page's address, or `undefined` on the last page. */
  readonly link: string | undefined;
  /** On the last page of a feed. */
  readonly syncToken: string | undefined;
}

/** How the simulated API behaves. */
export interface ApiOptions {
  /** How a position is named: `request.after`, `.cursor`, `.url`, `.offset` or `.page`. */
  readonly style: 'keyset' | 'cursor' | 'link' | 'offset' | 'page';
  /** `'asc'` and `'desc'` sort by time, then id. `'any'` sorts by id alone, so times come in no order. Default: `'asc'`, or `'any'` with no times. */
  readonly order?: 'asc' | 'desc' | 'any' | undefined;
  /** How long after its own time a change can become visible, up to 365 days. Default: 0. */
  readonly lateness?: Duration | undefined;
  /** The most records in a page, whatever `limit` asks for. Default: 100; in `exactlyOnce`, 1 to 5 by the history. */
  readonly pageSize?: number | undefined;
  /** A keyset page starts with the records at `after`. Default: false. */
  readonly inclusive?: boolean | undefined;
  /** The names of the fields that the API fills in. Default: `id`, `updatedAt`, and no time of creation. */
  readonly fields?:
    | { readonly id?: string | undefined; readonly time?: string | undefined; readonly created?: string | undefined }
    | undefined;
  /** Default: `'iso'`. */
  readonly times?: SimulatedTimeSpelling | undefined;
  /** Times are cut to this unit, and text shows no more. A change within one unit keeps its time. Default: not cut. */
  readonly precision?: TimePrecision | undefined;
  /** Names a field that counts a record's changes. A change may then keep the time of the one before. Default: none. */
  readonly revision?: string | undefined;
  /** The id of the nth record, from 1. Ids must be unique, and all numbers or all strings. Default: 100 + n. */
  readonly id?: ((n: number) => RecordId) | undefined;
  /** The other fields of the nth version that the API makes, from 1. Default: none. */
  readonly record?: ((n: number) => object) | undefined;
  /** Names a field that has a new value in each response, as a signed link does. Default: none. */
  readonly volatile?: string | undefined;
  /** Arranges a record's fields as your API does: `(fields) => ({ node: fields })`. It gets a feed's tombstones too. */
  readonly shape?: ((fields: Untyped) => unknown) | undefined;
  /** Builds a response's body as your API does. Default: `{ records, total, hasMore, next }`, with their usual other names. */
  readonly body?: ((page: SimulatedPage) => unknown) | undefined;
  /** Builds a response's headers, beside `date`. `undefined` leaves one out. Default: `link`, in the link style. */
  readonly headers?: ((page: SimulatedPage) => Record<string, string | undefined>) | undefined;
  /** How the API misreads or limits `since`. */
  readonly since?: SinceOptions | undefined;
  /** With cursors and links: a token holds an offset, and so shifts as one does. Default: false. */
  readonly offsetTokens?: boolean | undefined;
  /** With offsets, page numbers or `offsetTokens`: records of one time come in a new order in each response. Default: false. */
  readonly unstableTies?: boolean | undefined;
  /** Whether the API applies `since` and `until`. Default: true. */
  readonly filters?: boolean | undefined;
  /** The most records that one query can reach, by any style but `'keyset'`. Default: no limit. */
  readonly cap?: number | undefined;
  /**
   * With cursors: the list is a feed of changes in the order that they were made, with `{ id, deleted: true }` for a
   * delete. Its last page has a `syncToken`, which starts the next walk and never expires. Default: false.
   */
  readonly feed?: boolean | undefined;
  /** A lasting defect, on which a pipeline should end with a named error. Tokens can cycle only where there are any. */
  readonly broken?: 'ignoresPosition' | 'repeatsLastPage' | 'cyclesTokens' | undefined;
}

/** `SinceOptions`, checked and with their defaults. */
export interface SinceSettings {
  readonly exclusive: boolean;
  readonly asText: boolean;
  readonly unit: SinceOptions['unit'];
  readonly field: NonNullable<SinceOptions['field']>;
  readonly maxAge: number;
  readonly tooOld: NonNullable<SinceOptions['tooOld']>;
}

/** `ApiOptions`, checked and with their defaults. */
export interface ApiSettings
  extends Pick<ApiOptions, 'precision' | 'volatile' | 'shape' | 'body' | 'headers'> {
  readonly style: ApiOptions['style'];
  readonly order: NonNullable<ApiOptions['order']>;
  readonly lateness: number;
  readonly pageSize: number | undefined;
  readonly inclusive: boolean;
  readonly idField: string;
  readonly timeField: string;
  readonly createdField: string | undefined;
  readonly since: SinceSettings;
  readonly offsetTokens: boolean;
  readonly unstableTies: boolean;
  readonly times: NonNullable<ApiOptions['times']>;
  readonly revision: string | undefined;
  readonly id: (n: number) => RecordId;
  readonly record: ApiOptions['record'];
  readonly filters: boolean;
  readonly cap: number;
  readonly feed: boolean;
  readonly broken: ApiOptions['broken'];
  /** Whether positions are opaque. */
  readonly tokens: boolean;
}

/** Wraps one of the user's functions, so that its mistakes are not taken for the pipeline's. */
function guarded<A, R>(owner: string, option: string, call: ((input: A) => R) | undefined): typeof call {
  if (call === undefined) return call;
  checkFunction(owner, option, call);
  return (input) => {
    let result: R;
    try {
      result = call(input);
    } catch (cause) {
      throw new PageSyncError('BAD_OPTIONS', `${owner}: ${option} threw: ${messageOf(cause)}`, { cause });
    }
    if (typeof result === 'object' && result !== null && !(result instanceof Promise)) return result;
    throw badOption(owner, `what ${option} returns`, 'an object', result);
  };
}

function toSinceSettings(owner: string, options: SinceOptions): SinceSettings {
  checkOptions(owner, options, ['exclusive', 'asText', 'unit', 'field', 'maxAge', 'tooOld']);
  const { unit, maxAge } = options;
  return {
    exclusive: checkFlag(owner, 'exclusive', options.exclusive),
    asText: checkFlag(owner, 'asText', options.asText),
    unit: unit && toChoice(owner, 'unit', unit, ['s', 'ms', 'us']),
    field: toChoice(owner, 'field', options.field ?? 'updated', ['updated', 'created']),
    maxAge: maxAge === undefined ? Infinity : toMilliseconds(owner, 'maxAge', maxAge),
    tooOld: toChoice(owner, 'tooOld', options.tooOld ?? 'refused', ['refused', 'raised']),
  };
}

function toTimeSettings(
  owner: string,
  options: ApiOptions,
): Pick<ApiSettings, 'times' | 'precision' | 'order' | 'filters' | 'since'> {
  const { times = 'iso', precision, since, order = times === 'none' ? 'any' : 'asc' } = options;
  if (typeof times !== 'function') toChoice(owner, 'times', times, ['iso', 'sql', 's', 'ms', 'us', 'sequence', 'none']);
  else if (!['string', 'number'].includes(typeof times(new Date(0))))
    throw badOption(owner, 'what times returns', 'a string or a number', times(new Date(0)));
  if (precision !== undefined) toChoice(owner, 'precision', precision, ['second', 'minute', 'day']);
  toChoice(owner, 'order', order, ['asc', 'desc', 'any']);
  if (times === 'none' && order !== 'any') throw badOption(owner, 'the order of a list with no times', "'any'", order);
  if ((times === 'none' || times === 'sequence') && (precision ?? since))
    throw badOption(owner, precision ? 'precision' : 'since', `left out with times: '${times}'`, precision ?? since);
  return {
    times,
    precision: precision ?? (typeof times === 'function' ? precisionOfSpelling(times) : undefined),
    order,
    filters: times !== 'none' && (options.filters ?? true),
    since: toSinceSettings(`${owner}: since`, since ?? {}),
  };
}

export function toApiSettings(owner: string, options: ApiOptions): ApiSettings {
  checkOptions(owner, options, [
    'style',
    'order',
    'lateness',
    'pageSize',
    'inclusive',
    'fields',
    'times',
    'precision',
    'revision',
    'id',
    'record',
    'volatile',
    'shape',
    'body',
    'headers',
    'since',
    'offsetTokens',
    'unstableTies',
    'filters',
    'cap',
    'feed',
    'broken',
  ]);
  const { fields = {}, id = (n: number): RecordId => 100 + n, record, revision, pageSize, broken } = options;
  const style = toChoice(owner, 'style', options.style, ['keyset', 'cursor', 'link', 'offset', 'page']);
  const tokens = style === 'cursor' || style === 'link';
  const lateness = toMilliseconds(owner, 'lateness', options.lateness ?? 0);
  if (lateness > 365 * DAY) throw badOption(owner, 'lateness', 'at most 365 days', options.lateness);
  checkOptions(`${owner}: fields`, fields, ['id', 'time', 'created']);
  const { id: idField = 'id', time: timeField = 'updatedAt', created: createdField } = fields;
  const { volatile, shape, body, headers } = options;
  for (const name of [idField, timeField, createdField, revision, volatile])
    if (name !== undefined && (typeof name !== 'string' || name === '')) throw badOption(owner, "a field's name", 'a string', name);
  const { cap = Infinity, feed = false } = options;
  if (feed && style !== 'cursor') throw badOption(owner, 'the style of a feed', "'cursor'", style);
  if (cap !== Infinity && (feed || style === 'keyset'))
    throw badOption(owner, 'cap', 'left out of a keyset or a feed', cap);
  for (const [name, value] of Object.entries({ id, record }))
    if (value !== undefined) checkFunction(owner, name, value);
  const offsetTokens = checkFlag(owner, 'offsetTokens', options.offsetTokens);
  const unstableTies = checkFlag(owner, 'unstableTies', options.unstableTies);
  if (offsetTokens && !tokens) throw badOption(owner, 'the style with offsetTokens', "'cursor' or 'link'", style);
  if (unstableTies && (style === 'keyset' || (tokens && !offsetTokens)))
    throw badOption(owner, 'the style with unstableTies', "'offset' or 'page', unless offsetTokens is set", style);
  if (broken !== undefined)
    toChoice(owner, 'broken', broken, ['ignoresPosition', 'repeatsLastPage', ...(tokens ? ['cyclesTokens'] : [])]);
  return {
    style,
    ...toTimeSettings(owner, options),
    lateness,
    pageSize: pageSize === undefined ? undefined : toCount(owner, 'pageSize', pageSize, 1),
    inclusive: options.inclusive ?? false,
    idField,
    timeField,
    createdField,
    revision,
    id,
    record,
    volatile,
    shape: guarded(owner, 'shape', shape),
    body: guarded(owner, 'body', body),
    headers: guarded(owner, 'headers', headers),
    offsetTokens,
    unstableTies,
    cap: toCount(owner, 'cap', cap, 1),
    feed,
    broken,
    tokens,
  };
}
