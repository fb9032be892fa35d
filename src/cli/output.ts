import { stringifyJson } from '../core/values/json.js';
import { printable } from '../trace/report/text.js';

export { count, duration } from '../service/format.js';

export function print(...lines: readonly string[]): void {
  for (const line of lines) process.stdout.write(`${printable(line)}\n`);
}

export function printError(...lines: readonly string[]): void {
  for (const line of lines) process.stderr.write(`${printable(line)}\n`);
}

export function printJson(value: unknown): void {
  print(stringifyJson(value));
}

const MAX_EXCERPT = 200;

/** The start of a record's JSON. */
export function excerpt(json: string): string {
  return json.length > MAX_EXCERPT ? `${json.slice(0, MAX_EXCERPT)}...` : json;
}

/** Labels and values in two columns. A row with no value is left out. */
export function columns(rows: Readonly<Record<string, string | number | undefined>>): string[] {
  const width = Math.max(...Object.keys(rows).map((label) => label.length)) + 2;
  return Object.entries(rows).flatMap(([label, value]) => (value === undefined ? [] : label.padEnd(width) + value));
}

/** Rows of cells, each column as wide as its longest cell. */
export function table(rows: readonly (readonly string[])[]): string[] {
  const shown = rows.map((row) => row.map(printable));
  const widths = shown[0]!.map((_, column) => shown.reduce((most, row) => Math.max(most, row[column]!.length), 0));
  return shown.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column]!))
      .join('  ')
      .trimEnd(),
  );
}
