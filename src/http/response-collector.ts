import { type Dispatcher, util } from 'undici';
import type { ResponseHead } from './options.js';

/** A response whose bytes are not yet decoded. They are `undefined` if there were too many. */
export interface Received extends ResponseHead {
  readonly bytes: Buffer | undefined;
}

/** Collects one response. undici's `request` would cost a stream and a signal for each. */
export class ResponseCollector implements Dispatcher.DispatchHandler {
  readonly response: Promise<Received>;
  readonly #limit: number;
  #resolve!: (response: Received) => void;
  #reject!: (error: unknown) => void;
  readonly #headers: Record<string, string | undefined> = {};
  #status: number = 0;
  #chunks: Buffer[] = [];
  #size: number = 0;
  #abort: ((error?: Error) => void) | undefined;
  #isCancelled: boolean = false;

  constructor(limit: number) {
    this.#limit = limit;
    this.response = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
  }

  /** Ends the request. One that is still connecting ends once it has connected, and is never sent. */
  cancel(): void {
    this.#isCancelled = true;
    this.#abort?.();
  }

  onConnect(abort: (error?: Error) => void): void {
    this.#abort = abort;
    if (this.#isCancelled) abort();
  }

  onHeaders(status: number, rawHeaders: Buffer[]): boolean {
    if (status < 200) return true;
    this.#status = status;
    for (const [name, value] of Object.entries(util.parseHeaders(rawHeaders)))
      this.#headers[name] = Array.isArray(value) ? value.join(', ') : value;
    return true;
  }

  onData(chunk: Buffer | string): boolean {
    // The store of a cache interceptor may give text.
    const bytes = typeof chunk === 'string' ? Buffer.from(chunk) : chunk;
    this.#size += bytes.length;
    this.#chunks.push(bytes);
    if (this.#size <= this.#limit) return true;
    this.#finish(undefined);
    this.cancel();
    return false;
  }

  onComplete(): void {
    this.#abort = undefined;
    this.#finish(Buffer.concat(this.#chunks));
  }

  onError(error: unknown): void {
    this.#reject(error);
  }

  #finish(bytes: Buffer | undefined): void {
    this.#chunks = [];
    this.#resolve({ status: this.#status, headers: this.#headers, bytes });
  }
}
