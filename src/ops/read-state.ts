import type { Sink } from '../core/contracts/sink.js';
import type { State } from '../core/checkpoint/codec.js';
import { Store } from '../core/checkpoint/store.js';

/** The state, without fencing anyone. Someone is waiting for the answer, so a failed read is tried again only once. */
export function peek(sink: Sink<never>): Promise<State> {
  return new Store(sink, 1).peek();
}
