import type { Command } from 'commander';
import { childrenWithLetters } from '../children/letter-counts.js';
import { mirroredChildren } from '../children/round-mirror.js';
import { CHILDREN_KEY } from '../children/round.js';
import { parseLeniently } from '../core/checkpoint/sink-facts.js';
import { type Explanation, explainRecord } from '../ops/explain.js';
import { type MirrorFlags, readChildren, readStore } from './mirror-target.js';
import { print, printJson } from './output.js';
import { type Target, streamCommand, withTarget } from './target.js';
import { timeoutOption, within } from './time-flags.js';

type Answer = Explanation & { readonly child?: string };

/** An id of several fields is stored as the JSON array of their texts, but people write `[7, 12]`. */
function toId(parts: readonly string[]): string {
  if (parts.length > 1) return JSON.stringify(parts);
  const list: unknown = parseLeniently(parts[0]);
  const isComposite =
    Array.isArray(list) &&
    list.length > 1 &&
    list.every((part) => typeof part === 'string' || Number.isSafeInteger(part));
  return isComposite ? JSON.stringify(list.map(String)) : parts[0]!;
}

/** One answer or, for a round of children, one from each child that knows the id. */
async function explain(target: Target, id: string, timeout: number): Promise<Answer[]> {
  const { name } = target.sink;
  const store = await readStore(target.sink, timeout);
  const indexed = mirroredChildren(store.state);
  const children = new Set([...indexed, ...childrenWithLetters(store.state)]);
  // A reset drops the round, and keeps the list of these children.
  if (!store.state.has(CHILDREN_KEY) && children.size === 0)
    return [await within(timeout, name, explainRecord(store, id))];
  const answers: Answer[] = [];
  for await (const [child, own] of readChildren(target, children, timeout)) {
    const answer = await within(timeout, own.name, explainRecord(own, id));
    if (answer.time !== undefined || !['not-seen', 'unknown'].includes(answer.status))
      answers.push({ ...answer, child });
  }
  if (answers.length > 0) return answers;
  const searched = target.from !== undefined && indexed.length > 0;
  const fact = searched ? 'No child has it in its index or its dead letters.' : 'Each child has a state of its own.';
  const next = target.from
    ? "Add --child with its parent's id."
    : "Export the child's sink, or export streams and add --child.";
  return [
    { id, name, status: searched ? 'not-seen' : 'unknown', time: undefined, deadLetters: [], facts: [fact], next },
  ];
}

function describe({ id, name, status, facts, next }: Answer): string[] {
  const heading = `${JSON.stringify(id)} in ${JSON.stringify(name)}: ${status.replace('-', ' ')}`;
  return [heading, ...facts.map((fact) => `  ${fact}`), `  Next: ${next}`];
}

export function explainCommand(): Command {
  return streamCommand('explain')
    .description('say why a record is or is not in the sink, and what to do; changes nothing')
    .argument('<id...>', "the record's id, or its parts if it has several")
    .option('--json', 'print one JSON object; with children, one for each that knows the id')
    .addOption(timeoutOption())
    .action((path: string, parts: string[], { json, timeout, ...selection }: MirrorFlags) =>
      withTarget(path, selection, async (target) => {
        for (const answer of await explain(target, toId(parts), timeout)) {
          if (json) printJson(answer);
          else print(...describe(answer));
        }
      }),
    );
}
