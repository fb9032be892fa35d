import type { AttemptReport } from '../core/contracts/attempt.js';
import type { Reporter } from '../core/contracts/reporter.js';
import type { PageRequest, SourceResponse } from '../core/contracts/source.js';
import { abortedError, orAbort, sleep } from './abort.js';
import { type Built, build } from './build.js';
import { HttpError } from './errors.js';
import { type Accepted, type Expectation, classifyResponse } from './classify.js';
import type { Fault } from './fault.js';
import type { TokenProvider } from './options.js';
import { type Pointer, trustedTarget } from './origin.js';
import { type HttpExchange, describeExchange, toError } from './report.js';
import type { Redactor } from './secrets.js';
import { NAME, type HttpSettings, badSecretOption } from './settings.js';
import { type NetworkFailure, type Outgoing, exchange } from './transport.js';
import { backoffOf } from './waits.js';

const MAX_REDIRECTS = 5;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);

/** What all requests of one source share. */
export interface HttpClient {
  readonly settings: HttpSettings;
  readonly redactor: Redactor;
}

/** What a call fetches. */
export interface CallTarget {
  readonly expected: Expectation;
  /** The address to request, given the source's own. `follow` resolves another, and checks its origin. */
  locate(built: Built, follow: (pointer: Pointer) => URL): URL;
}

interface Outcome extends HttpExchange {
  readonly result: Accepted | Fault;
}

/** One request, with its redirects and retries. */
export class Call {
  readonly #settings: HttpSettings;
  readonly #redactor: Redactor;
  readonly #request: PageRequest;
  readonly #target: CallTarget;
  readonly #reporter: Reporter;
  #attempt: number = 0;
  #retries: number = 0;
  /** The number of the attempt that renews the credentials after a 401. There is one at most. */
  #refreshAt: number | undefined;
  #token: string | undefined;
  #waitingSince: number = Date.now();
  #startedAt: number = 0;

  constructor({ settings, redactor }: HttpClient, request: PageRequest, target: CallTarget, reporter: Reporter) {
    this.#settings = settings;
    this.#redactor = redactor;
    this.#request = request;
    this.#target = target;
    this.#reporter = reporter;
  }

  async run(): Promise<SourceResponse<unknown>> {
    const { options } = this.#settings;
    const { signal } = this.#request;
    for (;;) {
      if (signal.aborted) throw abortedError();
      const context = { attempt: ++this.#attempt, refresh: this.#refreshAt === this.#attempt };
      // The token comes first, or requests that the limiter has spaced would queue for it and leave together.
      const token = options.auth && (await this.#authorize(options.auth, context.refresh));
      if (options.limiter) await orAbort(Promise.resolve(options.limiter.acquire(signal)), signal);
      this.#startedAt = Date.now();
      const built = await orAbort(build(options, this.#request, context, token), signal);
      const tried = await this.#send(built);
      if ('records' in tried.result) {
        this.#report('ok', tried);
        return Object.assign(tried.result, { headers: tried.response!.headers });
      }
      await sleep(this.#waitAfter(tried, tried.result, built.renewable), signal);
    }
  }

  /** Gets this attempt's token. Transient failures of the token endpoint count among the request's retries. */
  async #authorize(auth: TokenProvider, refresh: boolean): Promise<string> {
    const { retries, backoff, maxWait } = this.#settings;
    const { signal } = this.#request;
    for (;;) {
      this.#startedAt = Date.now();
      try {
        const token = await orAbort(Promise.resolve(auth({ rejected: refresh ? this.#token : undefined })), signal);
        if (typeof token !== 'string' || token === '') throw badSecretOption(NAME, 'the result of auth', 'a token');
        return (this.#token = token);
      } catch (error) {
        if (!(error instanceof HttpError && error.retryable) || this.#retries++ >= retries) throw error;
        const { retryAfter = 0 } = error;
        if (retryAfter > maxWait) throw error;
        this.#report('retry', undefined, error.message);
        await sleep(Math.max(retryAfter, backoffOf(backoff, this.#retries)), signal);
      }
    }
  }

  async #send(built: Built): Promise<Outcome> {
    const settings = this.#settings;
    const { signal } = this.#request;
    const { method, headers, body, shownBody } = built;
    this.#redactor.learn(built.credentials);
    const follow = (pointer: Pointer): URL => trustedTarget(settings, built, this.#redactor, pointer);
    const url = this.#target.locate(built, follow);
    let outgoing: Outgoing = { method, url, headers, body };
    const sentAt = Date.now();

    for (let redirects = 0; ; redirects++) {
      const timeout = Math.max(1, settings.timeout - (redirects && Date.now() - sentAt));
      const response = await exchange(
        outgoing,
        { ...settings, timeout, parseAll: this.#reporter.readsRecords },
        signal,
      );
      const sent = { method: outgoing.method, url: outgoing.url, shownBody };
      if ('reason' in response) return { ...sent, response: undefined, result: this.#networkFault(response) };
      const { location } = response.headers;
      if (!REDIRECTS.has(response.status) || location === undefined)
        return {
          ...sent,
          response,
          result: classifyResponse(settings, response, this.#request, this.#target.expected),
        };
      if (redirects === MAX_REDIRECTS) {
        const what = `was redirected more than ${MAX_REDIRECTS} times`;
        return { ...sent, response, result: { code: 'REQUEST_FAILED', what, remedy: 'Check the url.' } };
      }
      // Only 303 drops the body. It may hold the position, without which the API would answer with its first page.
      outgoing = {
        ...outgoing,
        ...(response.status === 303 && { method: 'GET', body: undefined }),
        url: follow({ kind: 'redirect', address: location, base: outgoing.url }),
      };
    }
  }

  #networkFault({ reason, code, transient }: NetworkFailure): Fault {
    // undici's own error can hold the bytes that were sent or received.
    const cause = Object.assign(new Error(this.#redactor.redact(reason)), { code });
    const remedy = /CERT|^UNABLE_TO_/.test(code ?? '')
      ? 'To trust a private CA, pass a dispatcher that knows it.'
      : undefined;
    return { code: 'REQUEST_FAILED', what: `failed: ${reason}`, remedy, retry: transient, cause };
  }

  /** Reports a fault, and gives the wait before the next attempt. Throws if there is to be none. */
  #waitAfter(tried: Outcome, fault: Fault, renewable: boolean): number {
    const { options, retries, backoff, maxWait } = this.#settings;
    const giveUp = (ending?: string): never => {
      this.#report(fault.code === 'CURSOR_EXPIRED' ? 'expired' : 'failed', tried, fault.what);
      throw toError(fault, tried, this.#redactor.redact, ending);
    };
    let wait = 0;
    if (tried.response?.status === 401 && fault.code === 'REQUEST_FAILED' && !fault.retry) {
      if (!renewable) giveUp();
      if (this.#refreshAt !== undefined) giveUp('The credentials were renewed and refused again.');
      this.#refreshAt = this.#attempt + 1;
    } else {
      if (!fault.retry) giveUp();
      if (fault.wait !== undefined && fault.wait > maxWait) {
        giveUp(
          `The API asks for a wait of ${fault.wait / 1000} s, and maxWait is ${maxWait / 1000} s. Run again later, or raise maxWait.`,
        );
      }
      // The backoff also applies to a wait of 0, and to a reset time that has just passed.
      wait = Math.max(fault.wait ?? 0, backoffOf(backoff, this.#retries + 1));
      if (fault.throttled || fault.wait !== undefined) options.limiter?.pause(wait);
      if (this.#retries++ >= retries) giveUp(this.#attempt > 1 ? `It was tried ${this.#attempt} times.` : '');
    }
    this.#report('retry', tried, fault.what);
    return wait;
  }

  #report(outcome: AttemptReport['outcome'], tried: Outcome | undefined, error?: string): void {
    const { redact } = this.#redactor;
    const now = Date.now();
    this.#reporter.attempt({
      outcome,
      startedAt: this.#startedAt,
      durationMs: Math.max(0, now - this.#startedAt),
      waitedMs: Math.max(0, this.#startedAt - this.#waitingSince),
      ...(error !== undefined && { error: redact(error) }),
      ...(tried && { http: describeExchange(tried, redact) }),
      redact,
    });
    this.#waitingSince = now;
  }
}
