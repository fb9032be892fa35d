import { PageSyncError } from '../src/core/values/errors.js';
import type { Fields, Untyped } from '../src/core/values/field.js';
import { contentDigest } from '../src/core/values/json.js';
import { KeyOrder, type KeyedRows } from '../src/core/paging/key-order.js';
import type { Key, KeyComparator } from '../src/core/values/sort-keys.js';
import { checkFlag, checkOptions, toCount } from '../src/core/values/options.js';
import type { Pipeline } from '../src/core/pipeline/page.js';
import { type RangeOption, type Step, type StepContext, toMaxRange } from '../src/core/paging/pager.js';
import { paginate } from '../src/core/paging/paginate.js';
import { show } from '../src/core/values/show.js';
import type { Source } from '../src/core/contracts/source.js';
import { type ResponseField, hasMoreReader, isDeclaredEnd } from '../src/core/paging/response-field.js';
import { peekRecords } from '../src/core/values/lazy-list.js';

export interface KeysetOptions<T, Body = Untyped> extends RangeOption {
  /** What the API sorts by: one field or several, unique together unless `inclusive` is set. */
  readonly key: Fields<T>;
  /** Default: `'asc'`. */
  readonly order?: 'asc' | 'desc' | undefined;
  /**
   * How the API orders keys: text by its UTF-8 `'bytes'`, by a function, or `'none'` to leave the order unchecked.
   * Default: numbers and times by value, and other text by any common collation.
   */
  readonly compare?: 'bytes' | 'none' | KeyComparator | undefined;
  /** The API returns the records at `after` too, as a filter by time alone does. Keys may then tie. Default: false. */
  readonly inclusive?: boolean | undefined;
  /** A flag that ends the walk when false, which saves the last, empty request. Default: none. */
  readonly hasMore?: ResponseField<Body> | undefined;
  /** With `inclusive`: the size of a full page, at least 2. Default: the longest page of the walk. */
  readonly limit?: number | undefined;
}

interface Position {
  readonly after: Key;
  /** With `inclusive`: digests of the records at `after` that have been passed on. */
  readonly ties?: readonly string[];
  /** With `inclusive`: the longest page so far. */
  readonly longest?: number;
}

type StepOrStale<T> = Step<T, Position> | { readonly stale: PageSyncError };

const NAME = 'keysetPaginate';

function ignoredKey(order: KeyOrder, after: Key, found: Key): { stale: PageSyncError } {
  const message = `${NAME}: asked for what follows ${show(after)}, the API sent ${show(found)}. Check that the source sends request.after, under the names that the API expects. If the API includes that key, set inclusive. ${order.compareHint}`;
  return { stale: new PageSyncError('PAGINATION_LOOP', message) };
}

function exclusiveStep<T>(
  order: KeyOrder,
  { records, keys, rejected }: KeyedRows<T>,
  position: Position | undefined,
): StepOrStale<T> {
  if (position && order.step(position.after, keys[0]!) <= 0) return ignoredKey(order, position.after, keys[0]!);
  const after = keys.at(-1)!;
  return { records, rejected, next: { after }, signature: [keys.length, keys[0], after] };
}

/** `more` is the API's has-more flag, if there is one. */
function inclusiveStep<T>(
  order: KeyOrder,
  rows: KeyedRows<T>,
  { position, lastTry }: StepContext<Position>,
  limit?: number,
  more?: boolean,
): StepOrStale<T> {
  const { keys, rejected } = rows;
  const after = keys.at(-1)!;
  const length = keys.length + rejected.length;
  const advance = position ? order.step(position.after, after) : 1;
  // A page that ends on the key which it was asked from is the end, but only if it had room for more.
  const full = more ?? length >= Math.max(2, limit ?? position?.longest ?? 0);
  // One that keeps ending before that key comes from a coarser filter, after the record at the key was deleted.
  if (position && advance < 0 && (full || !lastTry)) return ignoredKey(order, position.after, after);
  if (position && advance === 0 && full) {
    if (order.step(keys[0]!, after) !== 0) return ignoredKey(order, position.after, keys[0]!);
    throw new PageSyncError(
      'KEY_NOT_UNIQUE',
      `${NAME}: the ${length} records at ${show(after)} fill a page, so no request gets past them. Add a unique field to key, or ask for larger pages. If that page was not full, say so with limit or hasMore.`,
    );
  }
  const passed = new Set(position?.ties);
  const records = rows.records.filter((record, index) => {
    const step = position ? order.step(position.after, keys[index]!) : 1;
    return step > 0 || (step === 0 && !passed.has(contentDigest(record)));
  });
  if (advance <= 0) return { records, rejected, next: undefined };
  const ties = rows.records.slice(keys.findLastIndex((key) => order.step(key, after) !== 0) + 1).map(contentDigest);
  return { records, rejected, next: { after, ties, longest: Math.max(length, position?.longest ?? 0) } };
}

/**
 * Walks a list by the last record's key, which it sets as `request.after`: an array of the key's values as the API
 * spelled them. Inserts and deletes cannot shift such a position.
 *
 * The walk ends on an empty page or on `hasMore`, never on a short page. Keys out of order are an `ORDER_VIOLATION`,
 * two records with one key are `KEY_NOT_UNIQUE`, and an API that ignores the key is a `PAGINATION_LOOP`. Text keys may
 * follow any common collation; for another order, set `compare`.
 *
 * @example
 * const api = httpSource({ url, query: ({ after }) => ({ after_time: after?.[0], after_id: after?.[1] }) });
 * keysetPaginate(api, { key: ['updated_at', 'id'] });
 */
export function keysetPaginate<T, Body = Untyped>(
  source: Source<T, Body>,
  options: KeysetOptions<NoInfer<T>, NoInfer<Body>>,
): Pipeline<T> {
  checkOptions(NAME, options, ['key', 'order', 'compare', 'inclusive', 'hasMore', 'limit', 'maxRange']);
  const inclusive = checkFlag(NAME, 'inclusive', options.inclusive);
  const order = new KeyOrder(NAME, options, true);
  const limit = options.limit === undefined ? undefined : toCount(NAME, 'limit', options.limit, 2);
  const readHasMore = options.hasMore === undefined ? undefined : hasMoreReader(NAME, options.hasMore);

  return paginate<T, Body, Position>(source, {
    name: NAME,
    identity: { key: order.label, order: order.direction, inclusive },
    key: order.fields,
    direction: order.direction,
    maxRange: toMaxRange(NAME, options),
    request: ({ position }) => (position ? { after: [...position.after] } : {}),
    step(response, context) {
      const more = isDeclaredEnd(response) ? false : readHasMore?.(response);
      const rows = order.rows(peekRecords(response), inclusive);
      if (rows.keys.length > 0) {
        const outcome = inclusive
          ? inclusiveStep(order, rows, context, limit, more)
          : exclusiveStep(order, rows, context.position);
        return more === false && !('stale' in outcome) ? { ...outcome, next: undefined } : outcome;
      }
      if (rows.rejected.length > 0 && more !== false) {
        throw new PageSyncError(
          'BAD_RECORD',
          `${NAME}: no record of the page has a key (${order.label}), so the walk cannot go on. Check the key option.`,
        );
      }
      if (more)
        return {
          stale: new PageSyncError(
            'PAGINATION_LOOP',
            `${NAME}: the API says that there is more, but sends no record to go on from.`,
          ),
        };
      return { ...rows, next: undefined };
    },
  });
}
