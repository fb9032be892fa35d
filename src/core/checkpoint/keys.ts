/** Every key that the library stores in a checkpoint, and its owner. A name that ends in `:` is a prefix. */
const OWNERS = {
  meta: 'sync',
  'dead:': 'sync',
  warnings: 'sync',
  walk: 'paginator',
  filters: 'paginator',
  mark: 'dedupeByWatermark',
  'seen:': 'dedupeByWatermark',
  witnesses: 'dedupeByWatermark',
  sample: 'dedupeByWatermark',
  total: 'verifyTotal',
  'total:': 'verifyTotal',
  skew: 'skewAlarm',
  mirror: 'reconcile',
  'scan:': 'reconcile',
  'index:': 'reconcile',
  'request:': 'reconcile',
  relayed: 'streamPaginate',
  replayed: 'replayDeadLetters',
  reset: 'resetState',
  backfill: 'backfill',
  slice: 'backfill',
  'dropped-slices': 'backfill',
  children: 'syncChildren',
  round: 'syncChildren',
  'child:': 'syncChildren',
  'warned:': 'syncChildren',
  mirrors: 'syncChildren',
  'mirrored:': 'syncChildren',
} as const;

/** A registered key or prefix. Declaring a constant with this type keeps the registry complete. */
export type CheckpointKey = keyof typeof OWNERS;

/** Built-in operators that may appear twice in a pipeline, or leave it, without a `STATE_MISMATCH`. */
const OPTIONAL_OPERATORS: ReadonlySet<string> = new Set(['verifyTotal', 'skewAlarm']);

/** The keys of one operator in one pipeline. */
export interface KeyScope {
  readonly id: string;
  /** Goes before each of the operator's keys. */
  readonly prefix: string;
}

/** Escapes text as JSON does, because stores refuse or alter a NUL or a lone surrogate. */
export function escapeKey(text: string): string {
  return JSON.stringify(text).slice(1, -1);
}

export function unescapeKey(text: string): string {
  return JSON.parse(`"${text}"`) as string;
}

/** The scope of a user's operator: `op:<name>:`. */
export function userScope(name: string): KeyScope {
  const prefix = `op:${escapeKey(name).replaceAll(':', '\\u003a')}:`;
  return { id: prefix, prefix };
}

export function isUserScope(id: string): boolean {
  return id.startsWith('op:');
}

/**
 * The scope of an optional built-in operator, given the scopes before it in the pipeline. The first of its kind uses
 * the registered keys, and later ones put `<name>#<n>:` before them. `undefined` for any other built-in.
 */
export function builtInScope(name: string, taken: readonly string[]): KeyScope | undefined {
  if (!OPTIONAL_OPERATORS.has(name)) return undefined;
  if (!taken.includes(name)) return { id: name, prefix: '' };
  const prefix = `${name}#${taken.filter((id) => id.startsWith(`${name}#`)).length + 2}:`;
  return { id: prefix, prefix };
}

function scopeOf(key: string): string | undefined {
  const owner: string | undefined = OWNERS[key.replace(/:.*/s, ':') as CheckpointKey];
  if (owner === undefined) return /^(?:op:[^:]*|\w+#\d+):/.exec(key)?.[0];
  return OPTIONAL_OPERATORS.has(owner) ? owner : undefined;
}

/** The keys of operators that have left the pipeline, given the scopes of those that are in it. */
export function orphanedKeys(keys: Iterable<string>, scopes: readonly string[]): string[] {
  return [...keys].filter((key) => {
    const scope = scopeOf(key);
    return scope !== undefined && !scopes.includes(scope);
  });
}
