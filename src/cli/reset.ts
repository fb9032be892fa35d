import type { Command } from 'commander';
import { EXIT } from './exit.js';
import { type Selection, childrenOf, streamCommand, withTarget } from './target.js';
import { print, printError, printJson } from './output.js';
import { resetChildren, resetOne } from './reset-targets.js';
import { checkTime, timeoutOption } from './time-flags.js';

interface ResetFlags {
  readonly to?: string;
  readonly accept?: true;
  readonly yes?: true;
  readonly json?: true;
  readonly timeout: number;
}

export function resetCommand(): Command {
  return streamCommand('reset')
    .description(
      'move a stream to the start or to a time, or accept a changed pipeline; fences a plain sync, and a service goes on',
    )
    .option(
      '--to <time>',
      'the new floor: a date, a time with its zone, or a value of a sequence (default: the start)',
      checkTime,
    )
    .option('--accept', "take the next run's pipeline as the fingerprint; without --to, keep the floor")
    .option('-y, --yes', 'do it; without this, only say what would happen')
    .option('--json', 'print one JSON object')
    .addOption(timeoutOption())
    .action((path: string, { to, accept, yes, json, timeout, ...selection }: ResetFlags & Selection) =>
      withTarget(path, selection, async (target) => {
        const request = { to, accept, timeout, apply: yes === true };
        const children = await childrenOf(target);
        const result = await (children ? resetChildren(target, children, request) : resetOne(target, request));
        const name = JSON.stringify(target.from?.name ?? target.sink.name);
        if (json) printJson(result);
        else {
          const running = target.from
            ? 'A running service reloads the stream and goes on.'
            : 'Running writers are fenced, and must be started again.';
          print(
            yes ? `${name} was reset.` : `If ${name} is reset:`,
            ...[...result.effects, running].map((effect) => `  ${effect}`),
          );
        }
        if (yes) return;
        printError('Nothing was changed. Add --yes to do it.');
        process.exitCode = EXIT.misconfigured;
      }),
    );
}
