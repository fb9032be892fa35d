import { Command } from 'commander';
import { resetState } from '../ops/reset.js';
import { EXIT } from './exit.js';
import { moduleArgument, withModule } from './module.js';
import { print, printError, printJson } from './output.js';

interface Flags {
  readonly to?: string;
  readonly accept?: true;
  readonly yes?: true;
  readonly json?: true;
}

export function resetCommand(): Command {
  return new Command('reset')
    .description('move a stream to the start or to a time, or accept a changed pipeline; fences running writers')
    .addArgument(moduleArgument())
    .option('--to <time>', 'the new floor: a date, a time with its zone, or a value of a sequence (default: the start)')
    .option('--accept', "take the next run's pipeline as the fingerprint; without --to, keep the floor")
    .option('-y, --yes', 'do it; without this, only say what would happen')
    .option('--json', 'print one JSON object')
    .action((path: string, { to, accept, yes, json }: Flags) =>
      withModule(path, async ({ sink }) => {
        const result = await resetState(sink, { to, accept, dryRun: !yes });
        const name = JSON.stringify(sink.name);
        if (json) printJson(result);
        else {
          const effects = [...result.effects, 'Running writers are fenced, and must be started again.'];
          print(yes ? `${name} was reset.` : `If ${name} is reset:`, ...effects.map((effect) => `  ${effect}`));
        }
        if (yes) return;
        printError('Nothing was changed. Add --yes to do it.');
        process.exitCode = EXIT.misconfigured;
      }),
    );
}
