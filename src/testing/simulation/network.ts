import { setImmediate as settle } from 'node:timers/promises';
import * as fc from 'fast-check';

type Delivery = () => void | Promise<void>;

const READY = Promise.resolve();

/** Hands out fast-check's seeded generator, which has no public constructor that takes a seed. */
class Generators extends fc.Arbitrary<fc.Random> {
  generate(random: fc.Random): fc.Value<fc.Random> {
    return new fc.Value(random.clone(), undefined);
  }

  canShrinkWithoutContext(_value: unknown): _value is fc.Random {
    return false;
  }

  shrink(): never {
    throw new Error('A generator is only sampled, never shrunk.');
  }
}

/** Holds the messages in flight, and lets them arrive one at a time, in the order that a seed gives. */
export class Network {
  readonly #random: fc.Random | undefined;
  /** Messages that arrive in the order sent, before any other. */
  readonly #ordered: Delivery[] = [];
  readonly #unordered: Delivery[] = [];
  #wake: (() => void) | undefined;
  /** Once set, a request or a response arrives as soon as it is sent, which is quicker to simulate. */
  instant: boolean = false;

  private constructor(random: fc.Random | undefined) {
    this.#random = random;
  }

  static async seeded(seed: number): Promise<Network> {
    if (seed === 0) return new Network(undefined);
    // `sample` returns a promise from fast-check 5 on.
    const sampled = fc.sample(new Generators(), { seed, numRuns: 1, examples: [], path: '' });
    return new Network((await Promise.resolve(sampled))[0]);
  }

  get idle(): boolean {
    return this.#ordered.length + this.#unordered.length === 0;
  }

  send(message: Delivery): void {
    (this.#random && !this.instant ? this.#unordered : this.#ordered).push(message);
    this.wake();
  }

  /** Resolves when a message that is sent now arrives. */
  readonly hop = (): Promise<void> => (this.instant ? READY : new Promise((resolve) => this.send(resolve)));

  /** Lets one message arrive, and its receiver do all that follows from it. */
  async deliver(): Promise<void> {
    const others = this.#unordered;
    const message = this.#ordered.shift() ?? others.splice(this.#random!.nextInt(0, others.length - 1), 1)[0]!;
    await message();
    if (!this.instant || this.idle) await settle();
  }

  wake(): void {
    this.#wake?.();
  }

  /** Waits for a message or a `wake`. False if neither comes within so many real milliseconds. */
  async expect(ms: number): Promise<boolean> {
    let timer: NodeJS.Timeout | undefined;
    const woken = await new Promise<boolean>((resolve) => {
      this.#wake = () => resolve(true);
      timer = setTimeout(resolve, ms, false);
    });
    clearTimeout(timer);
    await settle();
    return woken;
  }
}
