import { statSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { Command, Option } from 'commander';
import { PageSyncError, messageOf } from '../core/values/errors.js';
import { type CheckOptions, type ReportFormat, checkTrace, formatReport } from '../trace/index.js';
import { PRESETS } from '../trace/options.js';
import { REPORT_FORMATS } from '../trace/report/format.js';
import { collect } from './collect.js';

interface CheckFlags extends CheckOptions {
  readonly format: ReportFormat;
  readonly output?: string;
}

async function save(text: string, output: string, file: string): Promise<void> {
  try {
    const [target, trace] = [output, file].map((path) => statSync(path, { bigint: true, throwIfNoEntry: false }));
    if (target && target.ino === trace?.ino && target.dev === trace.dev) throw new Error('that is the trace itself');
    await writeFile(output, text);
  } catch (cause) {
    const message = `The report cannot be written to ${output}: ${messageOf(cause)}. Choose another --output.`;
    throw new PageSyncError('BAD_OPTIONS', message, { cause });
  }
}

async function check(file: string, { format, output, ...options }: CheckFlags): Promise<void> {
  const report = await checkTrace(file === '-' ? process.stdin : file, { ...options, timeline: format === 'html' });
  const text = formatReport(report, format);
  if (output === undefined) process.stdout.write(text);
  else await save(text, output, file);
  process.exitCode = report.summary.exit_code;
}

export function checkCommand(): Command {
  return new Command('check')
    .description('Audit a recorded walk, offline. A trace from traceTap needs no options.')
    .argument('<file>', 'a trace in JSONL or HAR, or - for standard input')
    .addOption(new Option('--format <format>', 'the kind of report').choices(REPORT_FORMATS).default('terminal'))
    .option('--output <file>', 'write the report to a file')
    .addOption(new Option('--input-format <format>', '(default: auto)').choices(['auto', 'jsonl', 'har']))
    .option('--url-filter <text>', 'check only requests whose URL contains the text')
    .addOption(new Option('--preset <style>', 'how the API paginates (default: cursor)').choices(PRESETS))
    .option('--cursor <path>', 'the token in a request (default: $.query.cursor)')
    .option('--page <path>', 'the page number in a request (default: $.query.page)')
    .option('--offset <path>', 'the offset in a request (default: $.query.offset)')
    .option('--after <path>', 'the key in a request, once for each part (default: $.query.after)', collect)
    .option('--next <path>', 'the next token in a body (default: $.next_cursor)')
    .option('--items <path>', 'the array of items in a body (default: $.items)')
    .option('--total <path>', 'the total in a body (default: $.total)')
    .option('--has-more <path>', 'the has-more flag in a body (default: $.has_more)')
    .option('--id <path>', 'the id in an item (default: $.id)')
    .option('--key <path>', 'the sort key in an item, once for each part (default: the id)', collect)
    .addOption(new Option('--order <order>', 'the order of the keys (default: as first seen)').choices(['asc', 'desc']))
    .option('--inclusive', 'the API returns the items at the requested key too')
    .option('--ignore-notes', 'read a trace from traceTap as PageTrace does')
    .addHelpText(
      'after',
      '\nA <path> is an RFC 9535 JSONPath.\nExit status: 0 if no error is proven, 1 if one is, 2 for bad input or options.',
    )
    .action(check);
}
