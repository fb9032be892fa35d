import { writeFileSync } from 'node:fs';
import { onTestFinished } from 'vitest';
import { tempFile } from '../sinks/file/support.js';
import { type Reply, serve } from '../support/http.js';
import { launchScript, until } from '../support/process.js';

export const MAIN = 'src/cli/main.ts';

/** Starts the command as a process of its own. */
export function start(args: string[], env: Record<string, string> = {}) {
  const running = launchScript(MAIN, args, env);
  const { child, exited } = running;
  onTestFinished(() => running.stop());
  const said = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const)
    child[name]!.setEncoding('utf8').on('data', (text) => (said[name] += text));
  const lines = () =>
    said.stdout
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  return {
    child,
    lines,
    says: (text: string) => until(text, () => (said.stdout + said.stderr).includes(text)),
    result: exited.then(([code]) => ({ code, ...said, lines })),
  };
}

export const pagesync = (args: string[], env?: Record<string, string>) => start(args, env).result;

export function moduleWith(source: string, name = 'module.mjs') {
  const path = tempFile(name);
  writeFileSync(path, source);
  return path;
}

export const tapAt = (id: number, more = {}) => ({
  id,
  updatedAt: new Date(Date.UTC(2025, 0, id, 8, 0, 0, 1)).toISOString(),
  fare: 2,
  ...more,
});

/** A keyset API with two rows a page. `before` may hold a request, or answer in its place. */
export async function tapsApi(rows: ReturnType<typeof tapAt>[]) {
  const api = { rows, url: '', before: (_count: number): Reply | void | Promise<Reply | void> => {} };
  const server = await serve(async ({ query: { since = '', after_ts: after = '' } }) => {
    const reply = await api.before(server.requests.length);
    return (
      reply ?? {
        body: { items: api.rows.filter(({ updatedAt }) => updatedAt >= since && updatedAt > after).slice(0, 2) },
      }
    );
  });
  return Object.assign(api, { url: server.url, requests: server.requests });
}
