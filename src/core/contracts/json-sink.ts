import type { Sink } from './sink.js';

/** It holds functions and not sinks, so that a user's `commit` in front of one is not taken for it. */
const jsonCommits = new WeakSet<object>();

/** Declares that a sink's `commit` gives no record to user code, so that their JSON can be made before it is called. */
export function takingJson<S extends Sink<never>>(sink: S): S {
  jsonCommits.add(Reflect.get(sink, 'commit'));
  return sink;
}

export function takesJson(sink: Sink<never>): boolean {
  return jsonCommits.has(Reflect.get(sink, 'commit'));
}
