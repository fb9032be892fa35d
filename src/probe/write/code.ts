import { isObject } from '../../core/values/is-object.js';
import { printable } from '../../trace/report/text.js';

/** Pieces of source code. Whatever comes from the API or the user goes through one of these, and so stays text. */

const WIDTH = 120;
const IDENTIFIER = /^[A-Za-z_$][\w$]*$/;

export function literal(text: string): string {
  const quote = text.split("'").length > text.split('"').length ? '"' : "'";
  return quote + printable(text.replaceAll('\\', '\\\\').replaceAll(quote, `\\${quote}`)) + quote;
}

/** The fixed text of a template literal. */
export function templateText(text: string): string {
  return printable(text.replace(/[\\`]|\$(?=\{|$)/g, '\\$&'));
}

/** One field as a string, or several as an array. */
export function fieldsLiteral(fields: readonly string[]): string {
  return fields.length === 1 ? literal(fields[0]!) : `[${fields.map(literal).join(', ')}]`;
}

export function propertyName(name: string): string {
  // Written in any other way, this one would set the object's prototype.
  if (name === '__proto__') return `[${literal(name)}]`;
  return IDENTIFIER.test(name) ? name : literal(name);
}

export function property(name: string, value: string): string {
  return name === value && IDENTIFIER.test(name) ? name : `${propertyName(name)}: ${value}`;
}

/** A property with its comma, broken where a formatter would break `guard && value` that does not fit at this depth. */
export function propertyLines(name: string, value: string, depth: number): string[] {
  const line = `${property(name, value)},`;
  if (line.length <= WIDTH - 2 * depth || !/^\w+ && /.test(value)) return [line];
  const fits = value.length < WIDTH - 2 * (depth + 1);
  return [`${propertyName(name)}:`, ...indent(`${fits ? value : value.replace(' && ', ' &&\n')},`.split('\n'))];
}

export function member(key: string): string {
  return IDENTIFIER.test(key) ? `.${key}` : `[${literal(key)}]`;
}

/** The accessors that read a dotted path. A key may itself hold dots, which only a sample shows. */
export function members(sample: unknown, path: string): string {
  if (path === '') return '';
  const keys = isObject(sample) ? Object.keys(sample) : [];
  const key = keys.includes(path) ? path : (keys.find((name) => path.startsWith(`${name}.`)) ?? path.split('.')[0]!);
  return member(key) + members(isObject(sample) ? sample[key] : undefined, path.slice(key.length + 1));
}

/** Line comments, wrapped to fit at a depth of indentation. */
export function comment(text: string, depth: number = 0): string[] {
  const lines: string[] = [];
  for (const word of printable(text).split(' ')) {
    if (lines.length > 0 && lines.at(-1)!.length + word.length < WIDTH - 2 * depth)
      lines.push(`${lines.pop()} ${word}`);
    else lines.push(`// ${word}`);
  }
  return lines;
}

export function indent(lines: readonly string[]): string[] {
  return lines.map((line) => `  ${line}`);
}

/** `open`, the items and `close`, on one line if that fits at this depth, and else with each item on its own. */
export function braces(open: string, items: readonly string[], close: string, depth: number = 0): string[] {
  const line = `${open} ${items.join(', ')} ${close}`;
  return line.length <= WIDTH - 2 * depth ? [line] : [open, ...indent(items.map((item) => `${item},`)), close];
}
