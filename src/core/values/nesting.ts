import type { Untyped } from './untyped.js';

/** How many arrays and objects may lie inside one another in a record, the record included. */
export const MAX_NESTING = 1000;

/** The key under which a stand-in, such as a `RawRecord`, gives the value that it stands for. */
export const STANDS_FOR: unique symbol = Symbol('stands for');

/** A chain of more than `levels` arrays and objects, innermost first, if there is one. */
function chainIn(value: Untyped, levels: number): object[] | undefined {
  // An instance of a class, such as a Date or an SDK's object with its client, is a scalar here.
  if (!Array.isArray(value) && (Object.getPrototypeOf(value) ?? Object.prototype) !== Object.prototype)
    return STANDS_FOR in value ? chainIn(value[STANDS_FOR], levels) : undefined;
  if (levels === 0) return [value];
  let chain: object[] | undefined;
  if (Array.isArray(value)) {
    for (let index = 0; !chain && index < value.length; index++) {
      if (typeof value[index] === 'object' && value[index] !== null) chain = chainIn(value[index], levels - 1);
    }
  } else {
    for (const key in value) {
      const child: unknown = value[key];
      if (typeof child === 'object' && child !== null && (chain = chainIn(child, levels - 1))) break;
    }
  }
  chain?.push(value);
  return chain;
}

/** Whether a value nests more than `levels` deep. A cycle, as an SDK's objects may have, is not nesting. */
export function isTooDeep(value: unknown, levels: number = MAX_NESTING): boolean {
  const chain = typeof value === 'object' && value !== null ? chainIn(value, levels) : undefined;
  return chain !== undefined && new Set(chain).size === chain.length;
}

/** `false` if a JSON text has too few brackets to nest more than `MAX_NESTING` deep. */
export function mayNestTooDeep(json: string): boolean {
  if (json.length <= 2 * MAX_NESTING) return false;
  let count = 0;
  for (const bracket of '[{')
    for (let at = json.indexOf(bracket); at >= 0 && count <= MAX_NESTING; at = json.indexOf(bracket, at + 1)) count++;
  return count > MAX_NESTING;
}

/** `JSON.stringify` without recursion, so that a record which is refused for its depth can still be kept whole. */
export function stringifyDeep(root: unknown, replacer: (key: string, value: unknown) => unknown): string {
  const parts: string[] = [];
  const open: { holder: Untyped; original: unknown; keys: string[]; empty: boolean }[] = [];
  const openOriginals = new Set<unknown>();
  const write = (holder: Untyped, key: string, lead: string): boolean => {
    const original = holder[key];
    if (openOriginals.has(original)) throw new TypeError('A value that holds itself has no JSON form');
    const value = replacer.call(holder, key, original?.toJSON?.(key) ?? original);
    const nests = typeof value === 'object' && value !== null;
    const text: string | undefined = nests ? (Array.isArray(value) ? '[' : '{') : JSON.stringify(value);
    if (text === undefined && !Array.isArray(holder)) return false;
    parts.push(lead, text ?? 'null');
    if (!nests) return true;
    open.push({ holder: value, original, keys: Object.keys(value).toReversed(), empty: true });
    openOriginals.add(original);
    return true;
  };
  write([root], '0', '');
  for (let top; (top = open.at(-1));) {
    const [key, isArray] = [top.keys.pop(), Array.isArray(top.holder)];
    if (key === undefined) {
      parts.push(isArray ? ']' : '}');
      openOriginals.delete(open.pop()!.original);
    } else if (write(top.holder, key, (top.empty ? '' : ',') + (isArray ? '' : `${JSON.stringify(key)}:`))) {
      top.empty = false;
    }
  }
  return parts.join('');
}
