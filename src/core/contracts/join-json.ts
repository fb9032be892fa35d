import { RecordEntry } from './entry.js';

/** Records that lie one byte apart in a response, and can be copied as one block. */
interface Block {
  readonly bytes: Buffer;
  readonly start: number;
  /** Where each record ends in `bytes`. */
  readonly ends: number[];
}

function markEnds(joined: Buffer, offset: number, ends: readonly number[], code: number): void {
  for (const end of ends) joined[offset + end] = code;
}

/** The entries as blocks of a response and JSON texts. */
function partsOf(entries: readonly { readonly json: string }[]): (Block | string)[] {
  const parts: (Block | string)[] = [];
  let block: Block | undefined;
  entries.forEach((entry) => {
    const raw = RecordEntry.rawOf(entry);
    if (raw) {
      const { bytes } = raw.list.scan;
      if (block?.bytes !== bytes || block.ends.at(-1)! + 1 !== raw.start)
        parts.push((block = { bytes, start: raw.start, ends: [] }));
      block.ends.push(raw.end);
    } else {
      parts.push(entry.json);
      block = undefined;
    }
  });
  return parts;
}

/** The JSON of each entry in UTF-8, with `terminator`, an ASCII character, after each. Unread records are not decoded. */
export function joinJson(entries: readonly { readonly json: string }[], terminator: string): Buffer {
  const parts = partsOf(entries);
  let size = parts.length;
  for (const part of parts) size += typeof part === 'string' ? Buffer.byteLength(part) : part.ends.at(-1)! - part.start;
  const joined = Buffer.allocUnsafe(size);
  const code = terminator.charCodeAt(0);
  let at = 0;
  for (const part of parts) {
    if (typeof part === 'string') {
      at += joined.write(part, at);
    } else {
      const copied = part.bytes.copy(joined, at, part.start, part.ends.at(-1));
      markEnds(joined, at - part.start, part.ends, code);
      at += copied;
    }
    joined[at++] = code;
  }
  return joined;
}
