import { execFile } from 'node:child_process';
import { chownSync, existsSync, readdirSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import pg from 'pg';
import { freePort, fromConda, launch, onPath, tempDir, until } from './process.js';

const DEBIAN = '/usr/lib/postgresql';
const NOBODY = 65534;

function fromDebian() {
  return (existsSync(DEBIAN) ? readdirSync(DEBIAN) : [])
    .map((version) => join(DEBIAN, version, 'bin/postgres'))
    .findLast(existsSync);
}

/** `undefined` when PostgreSQL cannot be had: use `describe.skipIf(!postgresServer)`. */
export const postgresServer = onPath('postgres') ?? fromDebian() ?? fromConda('postgres', 'postgres', ['postgresql']);

/** A pool that outlives a restart of its server. */
export function postgresPool(url: string, config: pg.PoolConfig = {}) {
  return new pg.Pool({ connectionString: url, ...config }).on('error', () => {});
}

/** A PostgreSQL of its own on loopback. It refuses to run as root, so root runs it as `nobody`. */
export async function startPostgres(wantedPort?: number) {
  const dir = tempDir();
  const port = wantedPort ?? (await freePort());
  const user = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
  if (user) chownSync(dir.path, NOBODY, NOBODY);
  const options = { ...user, cwd: dir.path };
  const initdb = join(dirname(realpathSync(postgresServer!)), 'initdb');
  const layout = ['-D', 'data', '-U', 'postgres', '-A', 'trust', '-E', 'UTF8', '--no-locale', '--no-sync'];
  await promisify(execFile)(initdb, layout, options);

  const boot = async () => {
    const started = launch(
      postgresServer!,
      ['-D', 'data', '-h', '127.0.0.1', '-p', `${port}`, '-k', '', '-F'],
      options,
    );
    const settled = () => started.output().includes('ready to accept connections') || started.child.exitCode !== null;
    await until('PostgreSQL to start', settled);
    if (started.child.exitCode !== null) throw new Error(`PostgreSQL did not start:\n${started.output()}`);
    return started;
  };
  let server = await boot();
  // SIGQUIT stops every backend at once, with no checkpoint: the next start recovers as from a crash.
  const kill = () => server.stop('SIGQUIT');
  return {
    port,
    url: `postgres://postgres@127.0.0.1:${port}/postgres`,
    kill,
    async restart() {
      await kill();
      server = await boot();
    },
    async stop() {
      await kill();
      dir.remove();
    },
  };
}
