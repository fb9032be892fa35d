import { execFile, execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { TOOLS, provision } from './process.js';

const VENV = join(TOOLS, 'pagetrace');
const REQUIREMENT = 'pagetrace==0.1.0';

/** The path of the real PageTrace, which takes Python 3.11 or later. */
export function pagetraceProgram() {
  const command = `python3 -m venv ${VENV} && ${VENV}/bin/pip install ${REQUIREMENT}`;
  return provision('pagetrace', join(VENV, 'bin/pagetrace'), command, () => {
    execFileSync('python3', ['-m', 'venv', VENV]);
    execFileSync(join(VENV, 'bin/pip'), ['install', '-q', REQUIREMENT]);
  });
}

const DRIVER = `
import contextlib, io, json, sys
from pagetrace.cli import main
results = []
for args in json.load(sys.stdin):
    out = io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(io.StringIO()):
        exit = main(["check", *args, "--format", "json"])
    results.append({"exit": exit, "report": json.loads(out.getvalue() or "null")})
json.dump(results, sys.stdout)
`;

/** Runs `pagetrace check` with each list of arguments, all in one process. */
export async function pagetrace(calls: string[][]): Promise<{ exit: number; report: any }[]> {
  const running = promisify(execFile)(join(VENV, 'bin/python'), ['-c', DRIVER], { maxBuffer: 2 ** 30 });
  running.child.stdin!.end(JSON.stringify(calls));
  return JSON.parse((await running).stdout);
}
