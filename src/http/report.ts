import type { AttemptReport } from '../core/contracts/attempt.js';
import { CursorExpiredError, type PageSyncError } from '../core/values/errors.js';
import { shorten } from '../core/values/show.js';
import { mapScalars } from './build.js';
import { HttpError } from './errors.js';
import { type Fault, bodyText } from './fault.js';
import { isSecretName, placeholder } from './secrets.js';
import type { Incoming } from './transport.js';

type Redact = (text: string) => string;

/** What one attempt sent and got. */
export interface HttpExchange {
  readonly method: string;
  /** The address that answered, after any redirects. */
  readonly url: URL;
  readonly shownBody: unknown;
  readonly response: Incoming | undefined;
}

const MAX_ADDRESS = 500;
const MAX_EXCERPT = 300;
const MAX_REPORTED_TEXT = 2000;

/** The start of a response's text, on one line. It is redacted before it is cut, so that no half of a secret is left. */
export function excerpt(text: string, redact: Redact): string {
  const line = redact(text)
    .slice(0, MAX_REPORTED_TEXT)
    .replace(/[\s\p{Cc}\p{Cf}]+/gu, ' ')
    .trim();
  return line.length > MAX_EXCERPT ? `${line.slice(0, MAX_EXCERPT)}...` : line;
}

export function describeExchange(
  { method, url, shownBody, response }: HttpExchange,
  redact: Redact,
): NonNullable<AttemptReport['http']> {
  const requestBody = mapScalars(shownBody, (_, value) => (typeof value === 'string' ? redact(value) : value));
  const sent = { method, url: redact(url.href), ...(requestBody !== undefined && { requestBody }) };
  if (!response) return sent;
  const headers = Object.fromEntries(
    Object.entries(response.headers).map(([name, value = '']) => [
      name,
      isSecretName(name) ? placeholder(name) : redact(value),
    ]),
  );
  const body: unknown = response.problem ? redact(response.body).slice(0, MAX_REPORTED_TEXT) : response.body;
  return { ...sent, status: response.status, headers, body, bodyBytes: response.bodyBytes };
}

/** `ending` says why there is no further attempt. */
export function toError(
  fault: Fault,
  { method, url, response }: HttpExchange,
  redact: Redact,
  ending = '',
): PageSyncError {
  // A link can carry credentials that the API made up, which only their names give away.
  const address = redact(url.href).replace(/([?&])([^=&]+)=[^&]*/g, (pair, lead: string, name: string) =>
    isSecretName(name) ? `${lead}${name}=${placeholder(name)}` : pair,
  );
  const quoting = (said: string): string =>
    [
      `${method} ${shorten(address, MAX_ADDRESS)} ${excerpt(fault.what, redact)}${said && `: ${said}`}.`,
      ending,
      fault.remedy && redact(fault.remedy),
    ]
      .filter(Boolean)
      .join(' ');
  const message = quoting(response ? excerpt(bodyText(response), redact) : '');
  if (fault.code === 'CURSOR_EXPIRED') return new CursorExpiredError(message);
  return new HttpError(fault.code, message, {
    retryable: fault.retry === true,
    status: response?.status,
    retryAfter: fault.wait,
    withoutBody: quoting(''),
    ...(fault.cause && { cause: fault.cause }),
  });
}
