#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command, CommanderError } from 'commander';
import { checkCommand } from './check.js';
import { deadLettersCommand } from './dead-letters.js';
import { EXIT, exit, exitCodeOf, printFailure } from './exit.js';
import { resetCommand } from './reset.js';
import { runCommand } from './run.js';
import { statusCommand } from './status.js';

/** Commander would exit by itself, with the code that here means "incomplete". */
function throwOnExit(command: Command): Command {
  command.commands.forEach(throwOnExit);
  return command.exitOverride();
}

const { version }: { version: string } = createRequire(import.meta.url)('rx-pagesync/package.json');

const program = new Command('pagesync')
  .description('Run, inspect, repair and audit a sync of a paginated API.')
  .version(version)
  // Or else the id of a dead letter that begins with -V would print the version.
  .enablePositionalOptions()
  .addCommand(runCommand())
  .addCommand(statusCommand())
  .addCommand(resetCommand())
  .addCommand(deadLettersCommand())
  .addCommand(checkCommand());

// A reader that leaves early, as `head` does, is no reason to stop a sync or to fail.
for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE') throw error;
  });
}

try {
  await throwOnExit(program).parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? EXIT.done : EXIT.misconfigured;
  } else {
    printFailure(error);
    process.exitCode = exitCodeOf(error);
  }
}
await exit();
