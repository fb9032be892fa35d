import { mayLoseDigits, parseExactly, parseJson, toNumber } from './json.js';
import { END, ESCAPED_KEY, HEAD, LONG_NUMBER, NEXT, NODE_WORDS, START, type JsonScan } from './scanner.js';

const COMMA = 0x2c;
const ZERO = 0x30;
const OPEN_ARRAY = 0x5b;
const CLOSE_ARRAY = 0x5d;
const OPEN_OBJECT = 0x7b;

/** Once this many items have been parsed, the rest will be too, and one call of `JSON.parse` does that faster. */
const MAX_PARSED_ALONE = 8;

/** The end of a number with a positive exponent, in a text without whitespace. */
const SHORT_EXPONENT = /\d[eE]\+?\d\d?(?:[,\]}]|$)/;

/** In place of a node: the path leads to nothing. */
const MISSING = -1;
/** In place of a node: the path leads where the index does not reach, such as into an array. */
const UNINDEXED = -2;

/** In a column: only the parsed item can give this value. */
export const NEEDS_PARSE: unique symbol = Symbol('needs parse');

/** A dotted path as bytes. Like `readPath`, it is tried as one key, and then split at each dot from the last. */
export class KeyPath {
  readonly text: string;
  readonly bytes: Buffer;
  /** Every object inherits keys such as `constructor`, and UTF-8 cannot spell a lone surrogate. */
  readonly needsParse: boolean;
  #splits: (readonly [KeyPath, KeyPath])[] | undefined;

  constructor(text: string) {
    this.text = text;
    this.bytes = Buffer.from(text);
    this.needsParse = !text.isWellFormed() || text.split('.').some((key) => key in Object.prototype);
  }

  get splits(): readonly (readonly [KeyPath, KeyPath])[] {
    if (this.#splits) return this.#splits;
    const { text } = this;
    this.#splits = [];
    for (let dot = text.lastIndexOf('.'); dot > 0; dot = text.lastIndexOf('.', dot - 1))
      this.#splits.push([new KeyPath(text.slice(0, dot)), new KeyPath(text.slice(dot + 1))]);
    return this.#splits;
  }
}

function startsNumber(byte: number): boolean {
  return byte === 0x2d || (byte >= 0x30 && byte <= 0x39);
}

/** Whether a key, from its opening quote to the colon after it, is spelled with escapes and means this path. */
function isEscapedKey({ bytes }: JsonScan, quote: number, colon: number, key: KeyPath): boolean {
  return JSON.parse(bytes.toString('utf8', quote, colon)) === key.text;
}

/** For each of these nodes, that of its member. Of two with one key the last counts, as in `JSON.parse`. */
function membersOf(scan: JsonScan, objects: Int32Array, key: KeyPath): Int32Array {
  const { bytes, nodes } = scan;
  const wanted = key.bytes;
  const { length } = wanted;
  // V8 checks an imported constant at each use.
  const [head, start, next] = [HEAD, START, NEXT];
  const found = objects.slice();
  for (let place = 0; place < objects.length; place++) {
    const object = objects[place]!;
    if (object < 0) continue;
    const first = bytes[nodes[object + start]!]!;
    // A number may be parsed into an `ExactNumber`, which has fields.
    found[place] = first === OPEN_ARRAY || startsNumber(first) ? UNINDEXED : MISSING;
    if (first !== OPEN_OBJECT) continue;
    for (let member = object + NODE_WORDS, end = nodes[object + next]!; member < end; member = nodes[member + next]!) {
      const quote = nodes[member + head]!;
      const colon = nodes[member + start]! - 1;
      if (quote < 0) {
        if (isEscapedKey(scan, quote ^ ESCAPED_KEY, colon, key)) found[place] = member;
      } else if (colon - quote - 2 === length) {
        let same = 0;
        while (same < length && wanted[same] === bytes[quote + 1 + same]) same++;
        if (same === length) found[place] = member;
      }
    }
  }
  return found;
}

/** For each of these nodes, the one that `readPath` would reach from it. */
function follow(scan: JsonScan, objects: Int32Array, path: KeyPath): Int32Array {
  let found = membersOf(scan, objects, path);
  for (const [head, rest] of path.splits) {
    const heads = membersOf(scan, objects, head);
    if (heads.every((node) => node === MISSING)) continue;
    const further = follow(scan, heads, rest);
    found = found.map((node, place) => (node === MISSING ? further[place]! : node));
  }
  return found;
}

/** Parses the values of some nodes in one call of `JSON.parse`, which costs far less than a call for each. No node gives 0. */
function parseTogether({ bytes, nodes, encoding }: JsonScan, values: Int32Array): unknown[] {
  const [start, end] = [START, END];
  let size = 1;
  for (const node of values) size += node < 0 ? 2 : nodes[node + end]! - nodes[node + start]! + 1;
  const text = Buffer.allocUnsafe(size);
  let at = 0;
  for (let place = 0; place < values.length; place++) {
    const node = values[place]!;
    text[at++] = COMMA;
    if (node < 0) text[at++] = ZERO;
    // For a few bytes, this loop is faster than `Buffer#copy`.
    else for (let from = nodes[node + start]!, to = nodes[node + end]!; from < to; from++) text[at++] = bytes[from]!;
  }
  text[0] = OPEN_ARRAY;
  text[at] = CLOSE_ARRAY;
  return values.length === 0 ? [] : (JSON.parse(text.toString(encoding)) as unknown[]);
}

const mayLoseDigitsByScan = new WeakMap<JsonScan, boolean>();

/**
 * Parses a part of a document as `parseJson` would the whole. The whole decides whether a number such as 1e22 is an
 * `ExactNumber`, and stored digests depend on that.
 */
export function parsePart(scan: JsonScan, text: string): unknown {
  if (mayLoseDigits(text)) return parseExactly(text);
  if (!SHORT_EXPONENT.test(text)) return JSON.parse(text);
  if (!mayLoseDigitsByScan.has(scan)) mayLoseDigitsByScan.set(scan, mayLoseDigits(scan.bytes.toString(scan.encoding)));
  return mayLoseDigitsByScan.get(scan) ? parseExactly(text) : JSON.parse(text);
}

/** One list of a scanned document. It reads a field of all its items without parsing the rest of them. */
export class RawList {
  readonly scan: JsonScan;
  /** The node of each item. */
  readonly items: number[] = [];
  readonly #node: number;
  #values: unknown[] = [];
  #parsedAlone: number = 0;
  readonly #columns = new Map<string, unknown[]>();
  /** The flags that any of the items has. */
  readonly flags: number;

  constructor(scan: JsonScan, list: number) {
    const { nodes } = scan;
    this.scan = scan;
    this.#node = list;
    let flags = 0;
    for (let item = list + NODE_WORDS, end = nodes[list + NEXT]!; item < end; item = nodes[item + NEXT]!) {
      this.items.push(item);
      flags |= nodes[item + HEAD]!;
    }
    this.flags = flags;
  }

  get text(): string {
    return this.textOf(this.#node);
  }

  textOf(node: number): string {
    const { bytes, nodes, encoding } = this.scan;
    return bytes.toString(encoding, nodes[node + START], nodes[node + END]);
  }

  /** Whether a node is an array or an object. */
  nests(node: number): boolean {
    const first = this.scan.bytes[this.scan.nodes[node + START]!];
    return first === OPEN_OBJECT || first === OPEN_ARRAY;
  }

  /** A new value for an item, with exact numbers. */
  parse(item: number): unknown {
    const text = this.textOf(item);
    if (!(this.scan.nodes[item + HEAD]! & LONG_NUMBER)) return JSON.parse(text);
    return this.#isLines ? parseJson(text) : parsePart(this.scan, text);
  }

  /** The value of the item at this index, which is the same each time. */
  valueAt(index: number): unknown {
    if (this.#values[index] === undefined && ++this.#parsedAlone === MAX_PARSED_ALONE) this.#parseRest();
    return (this.#values[index] ??= this.parse(this.items[index]!));
  }

  /** Whether the items are the lines of NDJSON, each a document, with no brackets and commas around them. */
  get #isLines(): boolean {
    return this.scan.nodes[this.#node + START] === this.scan.nodes[this.items[0]! + START];
  }

  #parseRest(): void {
    if (this.#isLines || this.flags & LONG_NUMBER) return;
    const values = JSON.parse(this.text) as unknown[];
    this.#values.forEach((value, index) => (values[index] = value));
    this.#values = values;
  }

  /** For each item, the value at a dotted path or `NEEDS_PARSE`. The values are shared: they must not be changed. */
  column(path: KeyPath): readonly unknown[] {
    let column = this.#columns.get(path.text);
    if (!column) this.#columns.set(path.text, (column = this.#readColumn(path)));
    return column;
  }

  #readColumn(path: KeyPath): unknown[] {
    if (path.needsParse) return this.items.map(() => NEEDS_PARSE);
    const found = follow(this.scan, new Int32Array(this.items), path);
    const column = parseTogether(this.scan, found);
    if (this.flags & LONG_NUMBER || found.includes(MISSING) || found.includes(UNINDEXED))
      found.forEach((node, place) => (column[place] = this.#exactValue(this.items[place]!, node, column[place])));
    return column;
  }

  /** What a column holds for a node of an item, given what `JSON.parse` made of it. */
  #exactValue(item: number, node: number, value: unknown): unknown {
    if (node < 0) return node === MISSING ? undefined : NEEDS_PARSE;
    if (!(this.scan.nodes[item + HEAD]! & LONG_NUMBER)) return value;
    if (this.nests(node)) return NEEDS_PARSE;
    if (typeof value !== 'number') return value;
    const text = this.textOf(node);
    // `parseJson` makes an `ExactNumber` of one such as 1e22 only if the document has another long number.
    return /e/i.test(text) ? NEEDS_PARSE : toNumber(text);
  }
}
