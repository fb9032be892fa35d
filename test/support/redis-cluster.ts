import { Redis } from 'ioredis';
import { freePort, until } from './process.js';
import { startRedis } from './redis.js';

const SLOTS = [
  [0, 5460],
  [5461, 10_922],
  [10_923, 16_383],
] as const;

/** Three primaries on loopback. */
export async function startCluster() {
  const nodes: { server: Awaited<ReturnType<typeof startRedis>>; admin: Redis; bus: number; id: string }[] = [];
  for (const slots of SLOTS) {
    const bus = await freePort();
    const server = await startRedis(['--cluster-enabled', 'yes', '--cluster-port', `${bus}`]);
    const admin = new Redis(server.url);
    await admin.call('cluster', 'addslotsrange', ...slots);
    await admin.call('cluster', 'set-config-epoch', nodes.length + 1);
    for (const node of nodes) await admin.call('cluster', 'meet', '127.0.0.1', node.server.port, node.bus);
    nodes.push({ server, admin, bus, id: await admin.cluster('MYID') });
  }
  for (const { admin } of nodes)
    await until('the cluster to form', async () => (await admin.cluster('INFO')).includes('cluster_state:ok'));

  return {
    port: nodes[0]!.server.port,
    /** The number of keys on each node. */
    sizes: () => Promise.all(nodes.map(({ admin }) => admin.dbsize())),
    flush: () => Promise.all(nodes.map(({ admin }) => admin.flushall())),
    addUser: (name: string, rules: string[]) =>
      Promise.all(nodes.map(({ admin }) => admin.acl('SETUSER', name, 'reset', ...rules))),
    /** Moves the slot of an existing key to another node, as resharding does. `between` runs after each key. */
    async moveSlotOf(key: string, between: () => Promise<unknown>) {
      const slot = await nodes[0]!.admin.cluster('KEYSLOT', key);
      const counts = await Promise.all(nodes.map(({ admin }) => admin.cluster('COUNTKEYSINSLOT', slot)));
      const index = counts.findIndex((count) => count > 0);
      const [from, to] = [nodes[index]!, nodes[(index + 1) % nodes.length]!];
      await to.admin.cluster('SETSLOT', slot, 'IMPORTING', from.id);
      await from.admin.cluster('SETSLOT', slot, 'MIGRATING', to.id);
      for (const name of await from.admin.cluster('GETKEYSINSLOT', slot, 100)) {
        await from.admin.call('migrate', '127.0.0.1', to.server.port, name, 0, 60_000);
        await between();
      }
      for (const { admin } of new Set([to, from, ...nodes])) await admin.cluster('SETSLOT', slot, 'NODE', to.id);
    },
    async stop() {
      for (const { admin, server } of nodes) {
        admin.disconnect();
        await server.stop();
      }
    },
  };
}
