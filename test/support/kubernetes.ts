import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Agent, request } from 'undici';
import { freePort, fromConda, launch, tempDir, until } from './process.js';

/** `undefined` when it cannot be had: use `describe.skipIf(!kubeApiServer)`. */
export const kubeApiServer = fromConda('k8s', 'kube-apiserver', ['kubernetes-server=1.34', 'etcd']);

const flags = (values: Record<string, unknown>) =>
  Object.entries(values).map(([name, value]) => `--${name}=${value as string}`);

/** An API server and its etcd on loopback. It compacts every `compaction`, which is what makes list tokens expire. */
export async function startKubernetes(compaction: string) {
  const dir = tempDir();
  const file = (name: string) => join(dir.path, name);
  const [clients, peers] = [`http://127.0.0.1:${await freePort()}`, `http://127.0.0.1:${await freePort()}`];
  const port = await freePort();
  const url = `https://127.0.0.1:${port}`;
  const token = randomUUID();
  writeFileSync(file('tokens.csv'), `${token},u,1,system:masters\n`);
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  writeFileSync(file('sa.key'), privateKey.export({ type: 'pkcs1', format: 'pem' }));

  const etcd = launch(
    join(dirname(kubeApiServer!), 'etcd'),
    flags({
      'data-dir': file('etcd'),
      'listen-client-urls': clients,
      'advertise-client-urls': clients,
      'listen-peer-urls': peers,
      'initial-advertise-peer-urls': peers,
      'initial-cluster': `default=${peers}`,
    }),
  );
  await until('etcd to start', async () => etcd.child.exitCode !== null || (await fetch(`${clients}/health`)).ok);
  if (etcd.child.exitCode !== null) throw new Error(`etcd did not start:\n${etcd.output()}`);
  const server = launch(
    kubeApiServer!,
    flags({
      'etcd-servers': clients,
      'bind-address': '127.0.0.1',
      'advertise-address': '127.0.0.1',
      'endpoint-reconciler-type': 'none',
      'secure-port': port,
      'cert-dir': file('certs'),
      'token-auth-file': file('tokens.csv'),
      'anonymous-auth': false,
      'service-account-issuer': url,
      'service-account-key-file': file('sa.key'),
      'service-account-signing-key-file': file('sa.key'),
      'service-cluster-ip-range': '10.0.0.0/24',
      'watch-cache': false,
      'etcd-compaction-interval': compaction,
    }),
  );

  const hasEnded = () => server.child.exitCode !== null;
  await until('a certificate', () => hasEnded() || readFileSync(file('certs/apiserver.key')), 300_000);
  if (hasEnded()) throw new Error(`kube-apiserver did not start:\n${server.output()}`);
  const ca = readFileSync(file('certs/apiserver.crt'));
  const dispatcher = new Agent({ connect: { ca } });
  const call = async (method: string, path: string, body?: unknown) => {
    const type = method === 'PATCH' ? 'application/merge-patch+json' : 'application/json';
    const headers = { authorization: `Bearer ${token}`, 'content-type': type };
    const response = await request(url + path, { method, headers, body: JSON.stringify(body), dispatcher });
    return { status: response.statusCode, text: await response.body.text() };
  };
  await until('the API server', async () => hasEnded() || (await call('GET', '/readyz')).status === 200, 300_000);
  if (hasEnded()) throw new Error(`kube-apiserver did not start:\n${server.output()}`);

  return {
    url,
    token,
    ca,
    call,
    async stop() {
      await dispatcher.destroy();
      await server.stop();
      await etcd.stop();
      dir.remove();
    },
  };
}
