import { accessSync, constants, existsSync, lstatSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { dirname, extname, format, parse } from 'node:path';
import { Command, InvalidArgumentError } from 'commander';
import { PageSyncError, messageOf } from '../core/values/errors.js';
import type { ProbeOptions, ProbeReport } from '../probe/index.js';
import { collect } from './collect.js';
import { EXIT } from './exit.js';
import { withExports } from './module.js';
import { print, printError, printJson } from './output.js';
import { reportLines } from './probe-report.js';
import { type Selection, selectPipeline, withSelectionOptions } from './target.js';

interface ProbeFlags extends Omit<ProbeOptions, 'id' | 'headers' | 'secrets'>, Selection {
  readonly out?: string;
  readonly force?: true;
  readonly json?: true;
  readonly header?: string[];
  readonly secret?: string[];
  readonly id?: string[];
}

const LANGUAGES: Readonly<Record<string, 'js' | 'ts'>> = { '.mjs': 'js', '.js': 'js', '.ts': 'ts', '.mts': 'ts' };

function badFlag(message: string, cause?: unknown): PageSyncError {
  return new PageSyncError('BAD_OPTIONS', message, { cause });
}

function positive(whole: boolean): (text: string) => number {
  return (text) => {
    const number = Number(text);
    if (number > 0 && (!whole || Number.isSafeInteger(number))) return number;
    throw new InvalidArgumentError(`It must be a ${whole ? 'whole ' : ''}number above 0.`);
  };
}

/** Parsed here and not by Commander, which would print a value that it refuses. */
function toHeaders(lines: readonly string[]): Record<string, string> {
  const headers = new Map<string, string>();
  for (const line of lines) {
    const [, name, value] = /^\s*([\w!#$%&'*+.^`|~-]+)\s*:\s*(\S.*?)\s*$/.exec(line) ?? [];
    if (!name || !value)
      throw badFlag('Each --header must be "Name: value" on one line, with a value that is not empty.');
    const earlier = headers.get(name.toLowerCase());
    headers.set(name.toLowerCase(), earlier === undefined ? value : `${earlier}, ${value}`);
  }
  return Object.fromEntries(headers);
}

function cannotWrite(out: string, cause: unknown): PageSyncError {
  return badFlag(`The module cannot be written to ${out}: ${messageOf(cause)}. Choose another --out.`, cause);
}

/** Refuses a bad `--out` before any request is spent. */
function moduleOptions(out: string, force: boolean): Pick<ProbeOptions, 'language' | 'sinkPath'> {
  const language = LANGUAGES[extname(out).toLowerCase()];
  if (!language) throw badFlag(`--out must end in ${Object.keys(LANGUAGES).join(', ')}, but is ${out}.`);
  try {
    accessSync(dirname(out), constants.W_OK);
  } catch (cause) {
    throw cannotWrite(out, cause);
  }
  if (!force && lstatSync(out, { throwIfNoEntry: false }))
    throw badFlag(`${out} exists. Pass --force to overwrite it.`);
  return { language, sinkPath: format({ ...parse(out), base: undefined, ext: '.jsonl' }) };
}

function nextSteps({ incremental, environment }: ProbeReport, out: string | undefined): string[] {
  const reads = incremental
    ? 'asks only for what has changed'
    : 'reads the whole list on every run, and delivers what has changed';
  if (out === undefined) return [`A pipeline was verified. It ${reads}. Write it with --out <file>.`];
  return [
    `Wrote ${out}. It ${reads}.`,
    ...Object.entries(environment).map(([name, meaning]) => `Set ${name} to ${meaning}.`),
    `Sync it with: pagesync run ${out}`,
  ];
}

function show(report: ProbeReport, json: boolean, success: readonly string[], failure: string): void {
  process.exitCode = report.ok ? EXIT.done : EXIT.incomplete;
  if (json) printJson(report);
  else print(...reportLines(report), ...(report.ok ? ['', ...success] : []));
  if (report.ok) return;
  const { problem, hints, gaps } = report;
  printError(
    gaps.length > 0 && !json ? failure : `${failure} ${problem}`,
    ...(hints.length > 0 ? [`What may help: ${hints.join(', ')}`] : []),
  );
}

async function probeUrl(url: string, { out, force, json, header = [], secret, ...hints }: ProbeFlags): Promise<void> {
  if (hints.stream !== undefined || hints.child !== undefined)
    throw badFlag('--stream and --child are for a module, not a URL.');
  const options = {
    ...hints,
    headers: toHeaders(header),
    secrets: secret,
    ...(out !== undefined && moduleOptions(out, force === true)),
  };
  // Loaded here, so that the other commands start without it.
  const { probe } = await import('../probe/index.js');
  const report = await probe(url, options);
  if (out !== undefined && report.module !== undefined) {
    await writeFile(out, report.module, { flag: force ? 'w' : 'wx' }).catch((cause: unknown) => {
      throw cannotWrite(out, cause);
    });
  }
  show(report, json === true, nextSteps(report, out), 'Nothing was written.');
}

function probeModule(
  path: string,
  { json, id, rate, maxRequests, stream, child, ...others }: ProbeFlags,
): Promise<void> {
  // The error for a missing module would print the secrets of an address.
  if (/\?|:.*@/.test(path) && !existsSync(path)) throw badFlag('A URL must start with http:// or https://.');
  const [other] = Object.keys(others);
  if (other)
    throw badFlag(`--${other} is for a URL, which starts with http:// or https://. A module is tested as it is.`);
  return withExports(path, async (module) => {
    const { pipeline, options } = await selectPipeline(path, module, { stream, child });
    const { probe } = await import('../probe/index.js');
    const report = await probe(pipeline, { id, rate, maxRequests, sync: options });
    show(report, json === true, ['No gap was found. Nothing was committed.'], 'The pipeline did not pass.');
  });
}

export function probeCommand(): Command {
  return withSelectionOptions(new Command('probe'))
    .description('find out how an API pages and write a pipeline for it, or test a pipeline for gaps')
    .argument('<url|module>', 'the address of a JSON list, or a file that exports pipeline or streams')
    .option('--out <file>', 'write the module here: JavaScript for .mjs and .js, TypeScript for .ts and .mts')
    .option('--force', 'overwrite that file')
    .option('--json', 'print the report as JSON, with every request')
    .option('-H, --header <header>', 'send "Name: value"; the module reads the value from the environment', collect)
    .option('--secret <parameter>', 'treat this parameter of the URL as secret too', collect)
    .option('--rate <n>', 'the most requests in a second (default: 5)', positive(false))
    .option('--max-requests <n>', 'the most requests in all (default: 150, or 1000 for a module)', positive(true))
    .optionsGroup('Hints, which are tested too:')
    .option('--records <path>', 'the array of records in the body')
    .option('--id <field>', "a record's id, once for each part", collect)
    .option('--time <field>', 'the time, or number, that grows with each change of a record')
    .option('--next <path>', 'the next link or token in the body')
    .option('--size <parameter>', 'sets the page size')
    .option('--offset <parameter>', 'sets the offset')
    .option('--page <parameter>', 'sets the page number')
    .option('--cursor <parameter>', 'takes the token')
    .option('--after <parameter>', "takes the last record's id")
    .option('--sort <parameter>', 'sets the order')
    .option('--since <parameter>', 'filters by the time of change')
    .addHelpText(
      'after',
      `
A <parameter> is a name, or a template such as 'filter=changed>={value}' or 'by={field}&dir={asc|desc}'.
Exit status: 0 if a pipeline was verified, 1 if none was or there is a gap, 2 for bad options.`,
    )
    .action((target: string, flags: ProbeFlags) =>
      /^[a-z][a-z\d+.-]+:\/\//i.test(target) ? probeUrl(target, flags) : probeModule(target, flags),
    );
}
