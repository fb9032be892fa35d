import { Command } from 'commander';
import { DEAD_LETTER_PREFIX } from '../core/engine/dead-letters.js';
import { stringifyJson } from '../core/values/json.js';
import { type DeadLetter, discardDeadLetters, listDeadLetters } from '../ops/dead-letters.js';
import { type ReplayOptions, type ReplayResult, replayDeadLetters } from '../ops/replay.js';
import { peek } from '../ops/read-state.js';
import { collect } from './collect.js';
import { EXIT } from './exit.js';
import { type Selection, type Target, partsWithLetters, streamCommand, withTarget, writeTo } from './target.js';
import { columns, count, print, printError, printJson, excerpt } from './output.js';
import {
  describeGroupLetter,
  discardGroupLetters,
  listGroupLetters,
  replayGroupLetters,
  splitIds,
} from './redis-stream.js';
import { timeoutOption, within } from './time-flags.js';

/** `heldBy` is the name of the slice or child that has the letter. */
type ListedLetter = DeadLetter & { readonly heldBy?: string };

function describe({ id, at, superseded, cause, record, walk, position, heldBy }: ListedLetter): string[] {
  const json = stringifyJson(record);
  const rows = columns({
    cause,
    record: excerpt(json),
    page: `walk ${walk}, ${position === undefined ? 'first page' : `from ${stringifyJson(position)}`}`,
    'held by': heldBy,
  });
  return [`${id}  ${at}${superseded ? '  superseded' : ''}`, ...rows.map((row) => `  ${row}`)];
}

function describeReplay({ replayed, unchecked, kept }: ReplayResult, unfixed: boolean): string[] {
  const lines = [`Replayed ${count(replayed.length, 'dead letter')}, kept ${kept.length}.`];
  if (unfixed) lines.push('The module exports no fix, so the records went as they were stored.');
  if (unchecked.length > 0)
    lines.push(`${unchecked.length} had no known record id, so a newer version may have been delivered before.`);
  return [...lines, ...kept.map(({ id, reason }) => `  ${id}  ${reason}`)];
}

async function listAll(target: Target): Promise<ListedLetter[]> {
  const letters: ListedLetter[] = await listDeadLetters(target.sink);
  for (const { sink } of await partsWithLetters(target))
    for (const letter of await listDeadLetters(sink)) letters.push({ ...letter, heldBy: sink.name });
  return letters;
}

/**
 * Divides the ids between the target and its slices or children. `undefined` means all. The target comes first and
 * gets the ids that nobody holds, so that it refuses them before anything has changed.
 */
async function byHolder(
  target: Target,
  ids: readonly string[] | undefined,
): Promise<[Target, readonly string[] | undefined][]> {
  const parts = await partsWithLetters(target);
  if (ids === undefined || parts.length === 0) return [target, ...parts].map((holder) => [holder, ids]);
  const heldBy = async ({ sink }: Target): Promise<string[]> => {
    const state = await peek(sink);
    return ids.filter((id) => state.has(DEAD_LETTER_PREFIX + id));
  };
  const ofParts: [Target, string[]][] = [];
  for (const part of parts) ofParts.push([part, await heldBy(part)]);
  const [own, elsewhere] = [new Set(await heldBy(target)), new Set(ofParts.flatMap(([, held]) => held))];
  return [[target, ids.filter((id) => own.has(id) || !elsewhere.has(id))], ...ofParts];
}

/** Calls `fix` once for each letter, so that a replay which lost a race with a service is quick when it is tried again. */
function remembering(fix: ReplayOptions['fix']): ReplayOptions['fix'] {
  const fixed = new Map<string, unknown>();
  return (
    fix &&
    ((record, letter) => (fixed.has(letter.id) ? fixed : fixed.set(letter.id, fix(record, letter))).get(letter.id))
  );
}

async function replayAll(
  target: Target,
  ids: readonly string[] | undefined,
  force: boolean | undefined,
): Promise<ReplayResult> {
  const results: ReplayResult[] = [];
  for (const [holder, held] of await byHolder(target, ids)) {
    const fix = holder.from ? remembering(holder.fix) : holder.fix;
    results.push(await writeTo(holder, (sink) => replayDeadLetters(sink, { ids: held, fix, force })));
  }
  return {
    replayed: results.flatMap(({ replayed }) => replayed),
    unchecked: results.flatMap(({ unchecked }) => unchecked),
    kept: results.flatMap(({ kept }) => kept),
  };
}

function listCommand(): Command {
  return streamCommand('list')
    .description('show the dead letters, oldest first; changes nothing')
    .option('--json', 'print one JSON object a line, with the whole record')
    .addOption(timeoutOption())
    .action((path: string, { json, timeout, ...selection }: { json?: true; timeout: number } & Selection) =>
      withTarget(path, selection, async (target) => {
        const { sink } = target;
        const letters = await within(timeout, sink.name, listAll(target));
        const ofGroups = await within(timeout, sink.name, listGroupLetters({ sink }));
        if (json) return [...letters, ...ofGroups].forEach(printJson);
        for (const letter of letters) print(...describe(letter));
        for (const letter of ofGroups) print(...describeGroupLetter(letter));
        print(`${count(letters.length + ofGroups.length, 'dead letter')}.`);
      }),
    );
}

function replayCommand(): Command {
  return streamCommand('replay', 'sink, and perhaps fix')
    .description(
      "deliver dead letters through the module's fix, not its pipeline; fences a plain sync, and a service goes on",
    )
    .option('--id <id>', 'only this letter; can be repeated (default: all)', collect)
    .option('--force', 'also deliver those that are superseded')
    .option('--json', 'print one JSON object')
    .action(
      (
        path: string,
        { id: ids, force, json, ...selection }: { id?: string[]; force?: true; json?: true } & Selection,
      ) =>
        withTarget(path, selection, async (target) => {
          const { sink, fix } = target;
          const { own, ofGroups } = splitIds({ sink }, ids);
          const ofSync = await replayAll(target, own, force);
          const { replayed, kept } = await replayGroupLetters({ sink }, ofGroups, force);
          const result = { ...ofSync, replayed: [...ofSync.replayed, ...replayed], kept: [...ofSync.kept, ...kept] };
          if (json) printJson(result);
          else print(...describeReplay(result, ofSync.replayed.length > 0 && !fix));
          if (result.kept.length > 0) process.exitCode = EXIT.incomplete;
        }),
    );
}

function discardCommand(): Command {
  return streamCommand('discard')
    .description('delete dead letters for good; fences a plain sync, and a service goes on')
    .requiredOption('--id <id>', 'the letter to delete; can be repeated', collect)
    .option('-y, --yes', 'do it')
    .action((path: string, { id, yes, ...selection }: { id: string[]; yes?: true } & Selection) =>
      withTarget(path, selection, async (target) => {
        const { sink } = target;
        const ids = [...new Set(id)];
        if (yes) {
          const { own, ofGroups } = splitIds({ sink }, ids);
          for (const [holder, held] of await byHolder(target, own))
            await writeTo(holder, (instance) => discardDeadLetters(instance, { ids: held! }));
          await discardGroupLetters({ sink }, ofGroups!);
          return print(`Discarded ${count(ids.length, 'dead letter')}.`);
        }
        printError(`Nothing was changed. Add --yes to delete ${count(ids.length, 'dead letter')} for good.`);
        process.exitCode = EXIT.misconfigured;
      }),
    );
}

export function deadLettersCommand(): Command {
  return new Command('dead-letters')
    .description('list, replay or discard the records that a sync, or a consumer group of its Redis stream, set aside')
    .addCommand(listCommand())
    .addCommand(replayCommand())
    .addCommand(discardCommand());
}
