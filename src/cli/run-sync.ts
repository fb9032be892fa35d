import { setTimeout as sleep } from 'node:timers/promises';
import { type Observable, pipe, tap } from 'rxjs';
import type { SyncObserver } from '../core/contracts/observer.js';
import { bothObservers } from '../core/engine/observe.js';
import type { Progress } from '../core/engine/progress.js';
import { SYNC_OPTIONS, sync } from '../core/engine/sync.js';
import type { Run } from '../core/pipeline/run.js';
import { PageSyncError, hasCode } from '../core/values/errors.js';
import { MAX_TIMER_MS, checkFunction, checkOptions } from '../core/values/options.js';
import { retryAfterOf } from '../service/backoff.js';
import { StreamMonitor } from '../service/monitor.js';
import { whileListening } from '../service/service.js';
import { EXIT, exitCodeOf } from './exit.js';
import { badModule } from './module.js';
import { printError } from './output.js';
import { type RunFlags, stopOnSignals, withWarningFlags } from './run-flags.js';
import { type RunLog, jsonLog, terminalLog } from './run-log.js';
import { listeningLine } from './streams-log.js';
import type { Target } from './target.js';

/** The wait before the walk is tried again, which is no less than the API asked for. `undefined` if it is not. */
function retryDelay(error: unknown, every: number | undefined): number | undefined {
  if (every === undefined || !(error instanceof PageSyncError && error.retryable)) return undefined;
  return Math.min(Math.max(every, retryAfterOf(error)), MAX_TIMER_MS);
}

/** Runs one walk, or one after another until `signal` aborts. Gives the exit code. */
async function runWalks(
  walk: Observable<Progress>,
  every: number | undefined,
  signal: AbortSignal,
  log: RunLog,
  monitor: StreamMonitor,
): Promise<number> {
  for (;;) {
    let done = false;
    let wait = every;
    monitor.started();
    monitor.enter('running');
    try {
      await walk.forEach((progress) => {
        done = progress.done;
        monitor.progressed(progress);
        log.progress(progress);
      });
      monitor.succeeded(every);
    } catch (error) {
      // A signal is how polling ends, and the commit in flight may have been the walk's last.
      if (hasCode(error, 'ABORTED') && (every !== undefined || done)) return EXIT.done;
      wait = signal.aborted ? undefined : retryDelay(error, every);
      monitor.failed(error, wait === undefined ? 'failed' : 'retrying', wait);
      log.failed(error, wait);
      if (wait === undefined) return exitCodeOf(error);
    }
    if (wait === undefined || !(await sleep(wait, true, { signal }).catch(() => false))) return EXIT.done;
  }
}

/** `pagesync run` for a module of one sync, which ends at its first error that is not retried. Gives the exit code. */
export function runSync(
  path: string,
  { pipeline, sink, options = {} }: Target,
  flags: RunFlags,
  otel: SyncObserver | undefined,
): Promise<number> {
  if (!pipeline) throw badModule(path, 'exports no pipeline. Add "export const pipeline = ...".');
  if (flags.concurrency !== undefined) throw badModule(path, 'exports no streams, so leave out --concurrency.');
  checkFunction(path, 'pipeline', pipeline);
  checkOptions(path, options, SYNC_OPTIONS);
  const stop = new AbortController();
  const signal = options.signal ? AbortSignal.any([stop.signal, options.signal]) : stop.signal;
  const monitor = new StreamMonitor({ name: sink.name, now: options.now, isOnlySync: true });
  const own = options.observer;
  const observer = otel && own !== undefined ? bothObservers(otel, own) : (otel ?? own);
  const walk = sync(
    flags.listen
      ? pipe(
          tap(({ state }: Run) => monitor.useState(state)),
          pipeline,
        )
      : pipeline,
    sink,
    {
      ...withWarningFlags(options, flags),
      signal,
      observer: flags.listen ? monitor.observerWith(observer) : observer,
    },
  );
  return whileListening(
    [monitor],
    { listen: flags.listen, onListening: (url) => printError(listeningLine(url)) },
    async () => {
      const log = process.stdout.isTTY && !flags.json ? terminalLog() : jsonLog();
      stopOnSignals(stop, log);
      const code = await runWalks(walk, flags.once ? undefined : flags.every, signal, log, monitor);
      log.end();
      return code;
    },
  );
}
