import { setTimeout as sleep } from 'node:timers/promises';
import { type Item, changingApi, seeded } from './changing-api.js';
import { launchScript, until } from './process.js';

export { FLAWLESS, changingApi } from './changing-api.js';

interface KillOptions {
  /** A script, relative to the repository, that builds a sink from `env` and calls `work(sink)` of crash-worker.ts. */
  worker: string;
  env?: Record<string, string>;
  kills: number;
  /** Runs while worker number `kill` (from 1) is committing, to restart a server, say. That worker may then fail. */
  disturb?: (kill: number) => unknown;
  /** The sink's records, read at the end. */
  records: () => Item[] | Promise<Item[]>;
}

/**
 * Starts a worker, lets it commit, and kills it with SIGKILL at a random moment, again and again while the API changes.
 * Then the API goes quiet and two more walks run. Use: `expect(await killRepeatedly(...)).toEqual(FLAWLESS)`.
 */
export async function killRepeatedly({ worker, env, kills, disturb, records }: KillOptions) {
  const api = await changingApi();
  const random = seeded(kills);
  const start = (more = {}) => launchScript(worker, [], { ...env, API_URL: api.url, ...more });
  try {
    for (let kill = 1; kill <= kills; kill++) {
      const running = start();
      try {
        await until(
          'a commit',
          () => running.output().includes('committed') || running.child.exitCode !== null,
          240_000,
        );
        if (running.child.exitCode !== null) throw new Error(`Worker ${kill} ended by itself:\n${running.output()}`);
        await disturb?.(kill);
        await sleep(random() * 60);
      } finally {
        await running.stop('SIGKILL');
      }
    }
    api.freeze();
    // The first finishes the walk that was cut off. The second starts and ends on a quiet source.
    for (let walk = 0; walk < 2; walk++) {
      const running = start({ ONCE: '1' });
      if ((await running.exited)[0] !== 0) throw new Error(`The closing walk failed:\n${running.output()}`);
    }
    return api.audit(await records());
  } finally {
    api.close();
  }
}
