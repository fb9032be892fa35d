/** Error codes of the Kafka protocol, which both clients put in `code`. */
export const TOO_LARGE: readonly number[] = [10, 18];
/** A batch that is too large, or that holds an invalid record. */
export const REFUSED: readonly number[] = [...TOO_LARGE, 87];
export const CONCURRENT_TRANSACTIONS: readonly number[] = [51];
/** For a topic, a group, the cluster or a transactional id. */
export const NOT_AUTHORIZED: readonly number[] = [29, 30, 31, 53];
export const DELETION_DISABLED: readonly number[] = [73];

/** Looks through the wrappers that the clients put around a broker's answer. */
export function hasKafkaCode(error: unknown, codes: readonly number[], depth: number = 5): boolean {
  if (typeof error !== 'object' || error === null || depth === 0) return false;
  const { code, cause, errors } = error as { code?: number; cause?: unknown; errors?: unknown };
  const inner: unknown[] = Array.isArray(errors) ? errors : [cause];
  return codes.includes(code!) || inner.some((wrapped) => hasKafkaCode(wrapped, codes, depth - 1));
}
