import { isAscii, isUtf8 } from 'node:buffer';
import { MAX_NESTING } from './nesting.js';
import { SCANNER_BASE64 } from './scanner.generated.js';

/**
 * Valid JSON, with an index of its lists. A list is an array that lies inside a given number of arrays, usually none.
 *
 * The index has a node for each list, each of its items, and each member of an item that no further array holds, in
 * the order of the text. A node is four words, and is named by the position of the first.
 */
export interface JsonScan {
  /** The JSON without whitespace. */
  readonly bytes: Buffer;
  readonly nodes: Int32Array;
  /** `latin1` if all bytes are ASCII, because that is decoded faster. */
  readonly encoding: 'latin1' | 'utf8';
}

/** For a member, the offset of its key's opening quote, with the bit `ESCAPED_KEY`. For an item, its flags. */
export const HEAD = 0;
/** The offset of the value's first byte, and that after its last. */
export const START = 1;
export const END = 2;
/** The first node that is not inside this one. */
export const NEXT = 3;
export const NODE_WORDS = 4;

/** The sign bit. */
export const ESCAPED_KEY = 1 << 31;
/** The item has a number that a double may not hold. */
export const LONG_NUMBER = 1;
/** The item's text nests deeper than `MAX_NESTING`. */
export const TOO_DEEP = 2;

export interface ScanOptions {
  /** How many arrays lie around a list. Default: 0. */
  readonly level?: number | undefined;
  /** Whether the input is NDJSON, whose lines are then the items of one list. */
  readonly lines?: boolean | undefined;
}

/** The exports of assembly/scan.ts. */
interface ScannerExports {
  readonly memory: { readonly buffer: ArrayBuffer; grow(pages: number): number };
  readonly dropped: { readonly value: number };
  scan(
    length: number,
    output: number,
    stack: number,
    nodes: number,
    level: number,
    depth: number,
    lines: boolean,
  ): number;
}

/** TypeScript declares this global only with the DOM's. */
declare const WebAssembly: {
  Module: new (bytes: Uint8Array) => object;
  Instance: new (module: object) => { readonly exports: ScannerExports };
};

const WASM_PAGE = 65_536;
/** WebAssembly's memory cannot shrink, so an instance that has grown past this is dropped. */
const MAX_KEPT_BYTES = 32 * 2 ** 20;
const PADDING = 8;

let compiled: object | undefined;
let kept: ScannerExports | undefined;

/** Validates and indexes JSON in UTF-8. `undefined` if `JSON.parse` would refuse it, or the index passes 4 GiB. */
export function scanJson(input: Buffer, { level = 0, lines = false }: ScanOptions = {}): JsonScan | undefined {
  const encoding = isAscii(input) ? 'latin1' : 'utf8';
  if (encoding === 'utf8' && !isUtf8(input)) return undefined;
  compiled ??= new WebAssembly.Module(Buffer.from(SCANNER_BASE64, 'base64'));
  const scanner = kept ?? new WebAssembly.Instance(compiled).exports;
  const { memory } = scanner;

  // The input, the output and the stack each get a region of this size. The nodes follow.
  const { length } = input;
  const region = Math.ceil(length / PADDING + 2) * PADDING;
  const missing = 3 * region + WASM_PAGE - memory.buffer.byteLength;
  if (missing > 0) memory.grow(Math.ceil(missing / WASM_PAGE));
  const view = new Uint8Array(memory.buffer);
  view.set(input);
  view.fill(0, length, region);

  const count = scanner.scan(length, region, 2 * region, 3 * region, level, MAX_NESTING, lines);
  const { buffer } = memory;
  kept = buffer.byteLength > MAX_KEPT_BYTES ? undefined : scanner;
  if (count < 0) return undefined;
  const dropped = scanner.dropped.value;
  return {
    bytes: dropped === 0 ? input : Buffer.from(new Uint8Array(buffer, region, length - dropped)),
    nodes: new Int32Array(buffer, 3 * region, count * NODE_WORDS).slice(),
    encoding,
  };
}
