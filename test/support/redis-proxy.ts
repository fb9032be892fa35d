import { once } from 'node:events';
import { type AddressInfo, type Socket, connect, createServer } from 'node:net';
import { onTestFinished } from 'vitest';

/** A loopback TCP proxy in front of a Redis of the current test. Set `target` to move it to another. */
export async function redisProxy(target: number) {
  const sockets = new Set<Socket>();
  const server = createServer((client) => {
    const upstream = connect(proxy.target, '127.0.0.1');
    const cut = () => [client, upstream].forEach((socket) => socket.destroy());
    for (const socket of [client, upstream]) {
      sockets.add(socket.setNoDelay());
      socket.on('error', cut).on('close', () => (sockets.delete(socket), cut()));
    }
    client.pipe(upstream);
    upstream.on('data', (reply) => {
      if (!proxy.drop(reply.toString())) return void client.write(reply);
      proxy.dropped++;
      cut();
    });
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  const proxy = {
    port: (server.address() as AddressInfo).port,
    target,
    /** Says which replies never arrive. The connection is cut in their place. */
    drop: (_reply: string) => false,
    dropped: 0,
  };
  return proxy;
}
