import { ExactNumber } from './json.js';

/** Whether a parsed value is a JSON object: not an array, and not an exact number. */
export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof ExactNumber);
}
