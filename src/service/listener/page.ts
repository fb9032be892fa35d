import type { OpenWarning } from '../../core/checkpoint/open-warnings.js';
import { between, count, duration } from '../format.js';
import type { StreamMonitor, MonitoredStream } from '../monitor.js';
import { commandFor } from '../public-error.js';
import { BUCKETS, BUCKET_MS } from '../throughput.js';
import { Markup, markup } from './html.js';
import { SCRIPT, STYLE } from './page-assets.js';

type Tone = 'bad' | 'warn' | 'busy' | 'good' | 'past';

const CHART_HEIGHT = 24;

function number(value: number): string {
  return value.toLocaleString('en-US');
}

function needsAttention({ deadLetters, heldDeletes, warnings }: MonitoredStream): boolean {
  return deadLetters + heldDeletes + warnings.length > 0;
}

function toneOf(status: MonitoredStream): Tone {
  if (!status.ready) return 'bad';
  if (needsAttention(status)) return 'warn';
  return status.state === 'backfilling' ? 'busy' : 'good';
}

/** Shows what is between backticks as code. It is for our own sentences, not for an API's. */
function withCode(text: string): (Markup | string)[] {
  return text.split('`').map((part, index) => (index % 2 === 1 ? markup`<code>${part}</code>` : part));
}

function chart(counts: readonly number[]): Markup {
  const peak = Math.max(...counts);
  const bars = counts.map((amount, index) => {
    const height = Math.ceil((amount / peak) * CHART_HEIGHT);
    return amount > 0 && markup`<rect x="${index * 3}" y="${CHART_HEIGHT - height}" width="2" height="${height}"/>`;
  });
  const total = counts.reduce((sum, amount) => sum + amount, 0);
  const rate = (peak / (BUCKET_MS / 1000)).toLocaleString('en-US', { maximumFractionDigits: peak < 100 ? 1 : 0 });
  const caption = total === 0 ? 'no records' : `${count(total, 'record')}, peak ${rate}/s`;
  return markup`<svg viewBox="0 0 ${BUCKETS * 3} ${CHART_HEIGHT}" preserveAspectRatio="none" role="img" aria-label="${caption}">${bars}</svg><small>${caption}</small>`;
}

function activity({ at, state, nextRunAt, backfill, children }: MonitoredStream): Markup {
  const share = backfill && !backfill.done ? backfill.share : undefined;
  const details = [
    share !== undefined && `${Math.floor(share * 100)}%${state === 'backfilling' ? '' : ' backfilled'}`,
    state === 'running' && children && `${number(children.finished)} of ${number(children.found)} children`,
    nextRunAt && `next run in ${between(at, nextRunAt)}`,
  ].filter(Boolean);
  return markup`<span class="state">${state}</span><span class="dim">${details.map((detail) => `, ${detail}`)}</span>${
    share !== undefined && markup`<progress value="${share}" aria-label="Backfill"></progress>`
  }`;
}

function figure(label: string, value: Markup | string, tone?: Tone | false): Markup {
  return markup`<div><dt>${label}</dt><dd class="${tone}">${value}</dd></div>`;
}

function note(tone: Tone, title: string, when: string, message: string, remedy?: string): Markup {
  const lines = message.split('\n').map((line) => line !== '' && markup`<p>${line}</p>`);
  return markup`<div class="note ${tone}"><strong>${title}</strong> <span class="dim">${when}</span>${lines}${
    remedy !== undefined && markup`<p><b>Remedy:</b> ${withCode(remedy)}</p>`
  }</div>`;
}

function notes(
  { at: now, failing, lastError, heldDeletes, deadLetters, warnings }: MonitoredStream,
  stream: string | undefined,
): Markup[] {
  const all: Markup[] = [];
  const ago = (time: string): string => `${between(time, now)} ago`;
  const isHold = ({ code }: OpenWarning): boolean => heldDeletes > 0 && code === 'DELETES_HELD';
  if (lastError) {
    const { code = 'Error', at, message, remedy } = lastError;
    all.push(
      failing
        ? note('bad', code, ago(at), message, remedy)
        : note('past', code, `${ago(at)}, and it has recovered`, message),
    );
  }
  if (heldDeletes > 0) {
    const remedy = `Check them with ${commandFor(stream, 'deletes list')}. If those rows are gone, run ${commandFor(stream, 'deletes release', '--yes')}.`;
    all.push(
      note(
        'warn',
        count(heldDeletes, 'held delete'),
        'still in the sink',
        warnings.find(isHold)?.message ?? '',
        remedy,
      ),
    );
  }
  for (const { code, since, message, rowsMayBeMissing } of warnings.filter((warning) => !isHold(warning)))
    all.push(
      note('warn', code, `first seen ${ago(since)}${rowsMayBeMissing ? ', and rows may be missing' : ''}`, message),
    );
  if (deadLetters > 0) {
    const remedy = `See why with ${commandFor(stream, 'dead-letters list')}, then replay or discard them.`;
    all.push(note('warn', count(deadLetters, 'dead letter'), 'not in the sink', '', remedy));
  }
  return all;
}

function card(status: MonitoredStream, flagValue: string | undefined): Markup {
  const { stream, lagMs, maxLagMs, lastSuccessAt, throughput, delivered, deadLetters, heldDeletes } = status;
  const lag = markup`${duration(lagMs)}${maxLagMs !== undefined && markup`<small>limit ${duration(maxLagMs)}</small>`}`;
  const figures = [
    figure('Lag', lag, lagMs > (maxLagMs ?? Infinity) && 'bad'),
    figure('Last success', lastSuccessAt ? `${between(lastSuccessAt, status.at)} ago` : 'none yet'),
    figure('Last 10 minutes', chart(throughput)),
    figure('Delivered', number(delivered)),
    figure('Dead letters', number(deadLetters), deadLetters > 0 && 'warn'),
    figure('Held deletes', number(heldDeletes), heldDeletes > 0 && 'warn'),
  ];
  return markup`<article class="${toneOf(status)}"><div class="row"><div><h2>${stream}</h2>${activity(status)}</div><dl>${figures}</dl></div>${notes(status, flagValue)}</article>\n`;
}

/** The status page: one document that needs no other file. Streams that are not ready come first. */
export function renderPage(monitors: readonly StreamMonitor[], startedAt: string): string {
  const streams = monitors.map(({ status, flagValue }) => ({ ...status, flagValue }));
  const unready = streams.filter(({ ready }) => !ready).length;
  const toCheck = streams.filter((status) => toneOf(status) === 'warn').length;
  const headline =
    unready > 0
      ? `${unready} of ${count(streams.length, 'stream')} not ready`
      : `${count(streams.length, 'stream')} ready${toCheck > 0 ? `, ${toCheck} to look at` : ''}`;
  const rank = (status: MonitoredStream): number => (status.ready ? (needsAttention(status) ? 1 : 2) : 0);
  const cards = streams.toSorted((a, b) => rank(a) - rank(b)).map((status) => card(status, status.flagValue));
  return markup`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${headline} - pagesync</title>
<link rel="icon" href="data:,">
<noscript><meta http-equiv="refresh" content="5"></noscript>
<style>${new Markup(STYLE)}</style>
</head>
<body>
<p id="stale" role="alert" hidden>The service does not answer. This is what it last said.</p>
<main>
<header class="${unready > 0 ? 'bad' : toCheck > 0 ? 'warn' : 'good'}">
<h1>${headline}</h1>
<span class="dim">pagesync, started ${between(startedAt, new Date().toJSON())} ago</span>
<a href="status">JSON</a> <a href="metrics">Metrics</a>
</header>
${cards}</main>
<script>${new Markup(SCRIPT)}</script>
</body>
</html>
`.source;
}
