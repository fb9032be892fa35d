import type { Command } from 'commander';
import type { SyncObserver } from '../core/contracts/observer.js';
import { PageSyncError, messageOf } from '../core/values/errors.js';
import { toAddress } from '../service/listener/address.js';
import { collect } from './collect.js';
import { moduleCommand, withExports } from './module.js';
import type { RunFlags } from './run-flags.js';
import { selectStreams, selectTarget } from './target.js';
import { parseDuration } from './time-flags.js';

async function loadOtelObserver(): Promise<SyncObserver> {
  try {
    return (await import('../otel/index.js')).otelObserver();
  } catch (cause) {
    throw new PageSyncError('BAD_OPTIONS', `--otel needs the package @opentelemetry/api: ${messageOf(cause)}`, {
      cause,
    });
  }
}

function run(path: string, flags: RunFlags): Promise<void> {
  return withExports(path, async (module) => {
    const streams = selectStreams(path, module, flags.stream);
    const observer = flags.otel && (await loadOtelObserver());
    // Loaded here, so that the other commands start without RxJS.
    process.exitCode = streams
      ? await (await import('./run-streams.js')).runService(streams, flags, observer)
      : await (await import('./run-sync.js')).runSync(path, selectTarget(path, module, {}), flags, observer);
  });
}

export function runCommand(): Command {
  return moduleCommand('run', 'pipeline and sink')
    .description("run a module's streams as a service, or sync its one pipeline into its sink")
    .option('--stream <name...>', 'only these streams (default: all)')
    .option('--once', 'run each stream once, and fail if any does')
    .option(
      '--every <duration>',
      'walk again this long after each walk, as in 30s, unless a stream has its own every',
      parseDuration,
    )
    .option(
      '--listen <[host:]port>',
      'serve a status page, health checks and metrics; a port alone is on 127.0.0.1',
      (text) => toAddress('pagesync run', '--listen', text),
    )
    .option('--concurrency <n>', 'how many streams run at once (default: 10)', Number)
    .option('--json', 'print JSON lines on a terminal too')
    .option('--otel', 'report spans and metrics to the OpenTelemetry SDK that the module has registered')
    .option('--strict', 'fail on a warning that means that rows may be missing')
    .option('--accept-warning <code>', 'take this warning as harmless; may be repeated', collect)
    .action(run);
}
