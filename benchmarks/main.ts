// npm run bench -- [throughput] [latency] [scale] [backfill] [check] [--rounds 5] [--only redis,file]
import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { backfillSpeed } from './backfill.js';
import { check } from './check.js';
import { startRig } from './walk/rig.js';
import { latency, scale, throughput } from './walk/sections.js';

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: 'string', default: '5' }, only: { type: 'string' } },
});
const rounds = Number(values.rounds);
const rig = await startRig();
const sections: Record<string, () => Promise<void>> = {
  throughput: () => throughput(rig, rounds, values.only?.split(',')),
  latency: () => latency(rig, Math.min(rounds, 3)),
  scale: () => scale(rig, Math.min(rounds, 3)),
  backfill: () => backfillSpeed(Math.min(rounds, 3)),
  check: () => check(Math.min(rounds, 3)),
};

try {
  console.log(`Node ${process.versions.node}, ${cpus().length} cores of ${cpus()[0]?.model}\n`);
  for (const name of positionals.length > 0 ? positionals : Object.keys(sections)) {
    if (!sections[name])
      throw new Error(`There is no section "${name}". Choose from ${Object.keys(sections).join(', ')}.`);
    await sections[name]();
  }
} finally {
  await rig.stop();
}
