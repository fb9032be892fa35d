import { isObject } from '../core/values/is-object.js';
import { createRequire } from 'node:module';
import type * as JsonP3 from 'json-p3';
import { PageSyncError, messageOf } from '../core/values/errors.js';
import { badOption } from '../core/values/options.js';
import { show } from '../core/values/show.js';
import { MAX_DEPTH } from './read/exchange.js';

/** Returns the single value that a JSONPath matches, or `undefined` if it matches none or several. */
export interface Selector {
  (value: unknown): unknown;
  /** The path, if it is only a chain of plain names. */
  readonly names?: readonly string[];
}

function member(value: unknown, name: string): unknown {
  return isObject(value) && Object.hasOwn(value, name) ? value[name] : undefined;
}

/** Compiles an RFC 9535 JSONPath. */
export function selector(owner: string, option: string, path: string): Selector {
  if (typeof path !== 'string') throw badOption(owner, option, 'a JSONPath such as $.id', path);
  // Plain paths such as `$.id` bypass the library, whose loading and per-record nodes would double their time.
  if (/^\$(\.[A-Za-z_]\w*)+$/.test(path)) {
    const names = path.split('.').slice(1);
    return Object.assign((value: unknown) => names.reduce(member, value), { names });
  }
  const { JSONPathEnvironment } = createRequire(import.meta.url)('json-p3') as typeof JsonP3;
  let query: JsonP3.JSONPathQuery;
  try {
    query = new JSONPathEnvironment({ maxRecursionDepth: MAX_DEPTH + 2 }).compile(path);
  } catch (cause) {
    const message = `${owner}: ${option} (${show(path)}) is not a JSONPath such as $.id: ${messageOf(cause)}.`;
    throw new PageSyncError('BAD_OPTIONS', message, { cause });
  }
  return (value) => {
    const [first, second] = query.lazyQuery(value as JsonP3.JSONValue);
    return second ? undefined : first?.value;
  };
}
