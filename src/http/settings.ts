import { PageSyncError } from '../core/values/errors.js';
import { fieldName, getter } from '../core/values/field.js';
import {
  type Duration,
  MAX_TIMER_MS,
  badOption,
  checkFunction,
  checkOptions,
  toChoice,
  toCount,
  toMilliseconds,
} from '../core/values/options.js';
import { decode } from './body.js';
import type { HttpDispatcher, HttpSourceOptions } from './options.js';
import { type TransportOptions, adaptDispatcher } from './transport.js';

export const NAME = 'httpSource';

const MIB = 2 ** 20;

/** The options of `httpSource`, checked and with their defaults. */
export interface HttpSettings extends TransportOptions {
  readonly options: HttpSourceOptions;
  /** Where the records are, for messages. */
  readonly recordsName: string;
  /** How many arrays the path to the records passes through, as `results.0.hits` does through one. */
  readonly recordsLevel: number;
  readonly retries: number;
  readonly backoff: number;
  readonly maxWait: number;
  readonly allowOrigins: ReadonlySet<string>;
}

/** Like `badOption`, for a value that may hold credentials and so is not shown. */
export function badSecretOption(owner: string, option: string, expected: string): PageSyncError {
  return new PageSyncError('BAD_OPTIONS', `${owner}: ${option} must be ${expected}.`);
}

export function toUrl(owner: string, option: string, value: string | URL): URL {
  const url = URL.parse(String(value));
  if (url?.protocol === 'http:' || url?.protocol === 'https:') return url;
  throw badSecretOption(owner, option, 'an absolute address that starts with http:// or https://');
}

export function toTimeout(owner: string, timeout: Duration): number {
  const ms = toMilliseconds(owner, 'timeout', timeout);
  if (ms === 0) throw badOption(owner, 'timeout', 'above 0', timeout);
  return Math.min(ms, MAX_TIMER_MS);
}

export function toDispatcher(owner: string, dispatcher: HttpDispatcher | undefined): TransportOptions['dispatcher'] {
  if (dispatcher === undefined) return undefined;
  checkFunction(owner, 'dispatcher.dispatch', (dispatcher as { dispatch?: unknown } | null)?.dispatch);
  return adaptDispatcher(dispatcher);
}

function checkCharset(charset: string): void {
  try {
    decode(new Uint8Array(), charset);
  } catch {
    throw badOption(NAME, 'charset', "an encoding such as 'windows-1252', 'shift_jis' or 'utf-16le'", charset);
  }
}

export function toSettings(options: HttpSourceOptions): HttpSettings {
  if (typeof options === 'string') throw badSecretOption(NAME, 'options', 'an object such as { url }');
  checkOptions(NAME, options, [
    'url',
    'method',
    'headers',
    'query',
    'body',
    'records',
    'charset',
    'parse',
    'classify',
    'auth',
    'limiter',
    'timeout',
    'retries',
    'backoff',
    'maxWait',
    'maxBodyBytes',
    'allowOrigins',
    'rewriteUrl',
    'secrets',
    'identity',
    'dispatcher',
  ]);
  const { url, method, records, charset, parse, limiter, identity } = options;
  const { maxBodyBytes = 64 * MIB, allowOrigins = [], secrets = [] } = options;
  if (typeof url !== 'function') toUrl(NAME, 'url', url);
  if (method !== undefined) toChoice(NAME, 'method', method, ['GET', 'POST', 'DELETE']);
  for (const name of ['parse', 'classify', 'auth', 'rewriteUrl'] as const) {
    if (options[name] !== undefined) checkFunction(NAME, name, options[name]);
  }
  for (const name of ['headers', 'query'] as const) {
    if (!['undefined', 'object', 'function'].includes(typeof options[name]))
      throw badSecretOption(NAME, name, 'an object or a function');
  }
  if (limiter !== undefined) {
    for (const name of ['acquire', 'pause'] as const) checkFunction(NAME, `limiter.${name}`, limiter?.[name]);
  }
  if (charset !== undefined) checkCharset(charset);
  if (identity !== undefined && typeof identity !== 'string') throw badOption(NAME, 'identity', 'a string', identity);
  if (!Array.isArray(allowOrigins)) throw badOption(NAME, 'allowOrigins', 'an array of origins', allowOrigins);
  if (!Array.isArray(secrets) || secrets.some((secret) => typeof secret !== 'string'))
    throw badSecretOption(NAME, 'secrets', 'an array of strings');
  if (toCount(NAME, 'maxBodyBytes', maxBodyBytes, 1) > 500 * MIB)
    throw badOption(NAME, 'maxBodyBytes', 'at most 500 MiB, near the longest string of Node.js', maxBodyBytes);

  return {
    options,
    readRecords: records === undefined ? (body) => body : getter(NAME, 'records', records),
    recordsLevel: typeof records === 'string' ? records.split('.').filter((key) => /^\d$/.test(key)).length : 0,
    recordsName: records === undefined ? 'the body' : fieldName(records),
    timeout: toTimeout(NAME, options.timeout ?? '60s'),
    retries: toCount(NAME, 'retries', options.retries ?? 4, 0),
    backoff: toMilliseconds(NAME, 'backoff', options.backoff ?? 250),
    maxWait: Math.min(toMilliseconds(NAME, 'maxWait', options.maxWait ?? '5m'), MAX_TIMER_MS),
    maxBodyBytes,
    charset,
    parse,
    dispatcher: toDispatcher(NAME, options.dispatcher),
    allowOrigins: new Set(allowOrigins.map((origin) => toUrl(NAME, 'each of allowOrigins', origin).origin)),
  };
}
