import { type JSONValue, JSONPathEnvironment, jsonpath } from 'json-p3';
import { PageSyncError, messageOf } from '../core/errors.js';
import { badOption } from '../core/options.js';
import { show } from '../core/show.js';
import { MAX_DEPTH, isObject } from './read/exchange.js';

/** The one value that a selector matches. No match and several matches are both `undefined`. */
export type Selector = (value: unknown) => unknown;

const environment = new JSONPathEnvironment({ maxRecursionDepth: MAX_DEPTH + 2 });

function member(value: unknown, name: string): unknown {
  return isObject(value) && Object.hasOwn(value, name) ? value[name] : undefined;
}

/** Compiles an RFC 9535 JSONPath. */
export function selector(owner: string, option: string, path: string): Selector {
  if (typeof path !== 'string') throw badOption(owner, option, 'a JSONPath such as $.id', path);
  let query: jsonpath.JSONPathQuery;
  try {
    query = environment.compile(path);
  } catch (cause) {
    const message = `${owner}: ${option} (${show(path)}) is not a JSONPath such as $.id: ${messageOf(cause)}.`;
    throw new PageSyncError('BAD_OPTIONS', message, { cause });
  }
  const steps = query.segments.map((segment) => segment.selectors[0]);
  // A chain of names runs once per record, so it does without the library's lists of nodes.
  if (query.singularQuery() && steps.every((step) => step instanceof jsonpath.selectors.NameSelector)) {
    const names = steps.map((step) => step.name);
    return names.length === 1 ? (value) => member(value, names[0]!) : (value) => names.reduce(member, value);
  }
  return (value) => {
    const [first, second] = query.lazyQuery(value as JSONValue);
    return second ? undefined : first?.value;
  };
}
