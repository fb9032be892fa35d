import { PageSyncError } from '../core/values/errors.js';
import type { StreamEvent } from '../service/events.js';
import { between } from '../service/format.js';
import type { StreamMonitor, MonitoredStream } from '../service/monitor.js';
import { printable } from '../trace/report/text.js';
import { failureLines } from './exit.js';
import { count, duration, printError, table } from './output.js';
import { STOPPING, errorFields, logLine } from './run-log.js';

/** What `pagesync run` says while it runs streams. */
export interface StreamsLog {
  event(event: StreamEvent): void;
  listening(url: string): void;
  stopping(signal: string): void;
  end(): void;
}

export function listeningLine(url: string): string {
  return `The status page is at ${url}`;
}

export function jsonStreamsLog(monitors: readonly StreamMonitor[]): StreamsLog {
  /** By stream: what its children had delivered and raised at the last line. */
  const logged = new Map<string, string>();
  return {
    event(event) {
      const { stream } = event;
      if (event.event === 'reload') return logLine('reload', { stream, cause: event.cause });
      if (event.event === 'error') {
        const { error, state, retryInMs } = event;
        const stack = error instanceof Error && !(error instanceof PageSyncError) ? error.stack : undefined;
        return logLine('error', { stream, ...errorFields(error), state, retryInMs, stack });
      }
      const { failure, ...progress } = event;
      if (failure) logLine('error', { stream, child: failure.id, ...errorFields(failure.error) });
      if (progress.children) {
        // A round reports twice for every child, and most children have nothing new.
        const news = [progress.delivered, progress.deleted, progress.deadLettered, progress.warnings.length];
        const isNews = news.some(Boolean) && news.join() !== logged.get(stream);
        logged.set(stream, news.join());
        if (!isNews && !progress.done) return;
      }
      logLine('progress', progress);
    },
    listening: (url) => printError(listeningLine(url)),
    stopping(signal) {
      for (const { name } of monitors) logLine('stopping', { stream: name, signal });
    },
    end() {},
  };
}

const REDRAW_MS = 250;
const RELOAD_CAUSES = {
  reset: 'a reset',
  'dead-letters': 'a replay or a discard',
  abandoned: 'a takeover that committed nothing',
};

function cells(status: MonitoredStream): string[] {
  const { stream, state, lagMs, delivered, backfill, children, deadLetters, heldDeletes, warnings, nextRunAt } = status;
  const notes = [
    status.failing && (status.lastError?.code ?? 'error'),
    lagMs > (status.maxLagMs ?? Infinity) && 'past maxLag',
    backfill?.done === false && `${Math.floor(backfill.share * 100)}% backfilled`,
    state === 'running' && children && `${children.finished} of ${children.found} children`,
    deadLetters > 0 && count(deadLetters, 'dead letter'),
    heldDeletes > 0 && count(heldDeletes, 'held delete'),
    warnings.length > 0 && count(warnings.length, 'warning'),
    nextRunAt && `next in ${between(status.at, nextRunAt)}`,
  ];
  return [
    stream,
    state,
    `lag ${duration(lagMs)}`,
    `${delivered.toLocaleString('en-US')} delivered`,
    notes.filter(Boolean).join(', '),
  ];
}

/** A row for each stream. Rows that scroll away cannot be redrawn, so if there are too many, those not ready come first. */
function rows(monitors: readonly StreamMonitor[], height: number): string[] {
  const all = monitors.map(({ status }) => status);
  if (all.length <= height) return table(all.map(cells));
  const shown = all.toSorted((a, b) => Number(a.ready) - Number(b.ready)).slice(0, Math.max(1, height - 1));
  return [...table(shown.map(cells)), `and ${all.length - shown.length} more`];
}

/** One row for each stream, redrawn in place. Warnings and errors go above them. */
export function terminalStreamsLog(monitors: readonly StreamMonitor[]): StreamsLog {
  const { stdout } = process;
  const warned = new Set<string>();
  let drawn = 0;
  const eraser = (): string => (drawn > 0 ? `\r\u001b[${drawn}A\u001b[J` : '');
  const draw = (height: number = (stdout.rows || 24) - 1): void => {
    // A line that wraps cannot be redrawn either.
    const lines = rows(monitors, height).map((line) => `${printable(line).slice(0, (stdout.columns || 80) - 1)}\n`);
    stdout.write(eraser() + lines.join(''));
    drawn = lines.length;
  };
  const above = (stream: string | undefined, ...lines: string[]): void => {
    stdout.write(eraser());
    drawn = 0;
    printError(...lines.map((line) => (stream === undefined ? line : `${stream}: ${line}`)));
    draw();
  };
  const timer = setInterval(draw, REDRAW_MS).unref();
  return {
    event(event) {
      const { stream } = event;
      if (event.event === 'reload') {
        above(stream, `Going on after ${RELOAD_CAUSES[event.cause]}.`);
      } else if (event.event === 'error') {
        const next =
          event.retryInMs === undefined
            ? `The stream is ${event.state}.`
            : `Trying again in ${duration(event.retryInMs)}.`;
        above(stream, ...failureLines(event.error), ...(event.state === 'failed' ? [] : [next]));
      } else {
        for (const { code, message } of event.warningDetails) {
          const key = `${code} ${stream}`;
          if (!warned.has(key)) above(stream, `${code}: ${message}`);
          warned.add(key);
        }
      }
    },
    listening: (url) => above(undefined, listeningLine(url)),
    stopping: () => above(undefined, STOPPING),
    end() {
      clearInterval(timer);
      draw(Infinity);
    },
  };
}
