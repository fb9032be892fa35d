import { randomBytes } from 'node:crypto';
import { basename, resolve } from 'node:path';
import { PageSyncError, messageOf } from '../../core/values/errors.js';
import type { Untyped } from '../../core/values/field.js';
import { badOption, checkOptions } from '../../core/values/options.js';
import { type Checkpoint, type Commit, type Sink, fencedError } from '../../core/contracts/sink.js';
import { changesOf } from '../../core/contracts/deletion.js';
import { codeOf } from './disk.js';
import type { StoredSync } from './format.js';
import type { CachedLoad } from './load.js';
import { readRequests, removeRequests, writeRequest } from './requests.js';
import { type FileAccess, SharedFile } from './shared.js';
import { joinJson } from '../../core/contracts/join-json.js';
import { takingJson } from '../../core/contracts/json-sink.js';
import { withGroupCommit } from '../group-commit.js';

export interface FileSinkOptions {
  /**
   * Scopes the state, so that several pipelines of one process can feed one file. Default: the path. Every name that
   * ends in the file's own name means that default, whose state stays with the file wherever it is moved.
   */
  readonly name?: string | undefined;
}

/** Failures that a retry cannot fix. */
const UNUSABLE = new Set(['EACCES', 'EISDIR', 'ELOOP', 'ENAMETOOLONG', 'ENOTDIR', 'EPERM', 'EROFS']);

function checkpointOf(slot: StoredSync | undefined): Checkpoint {
  return { head: slot?.head, state: new Map(slot?.state) };
}

/**
 * Appends records to `path` as JSON Lines, exactly once across `kill -9` and power loss. The state is kept beside it,
 * in `<path>.checkpoint`: move, copy and delete the two together. Missing folders are made.
 *
 * A delete is the line `{"_pagesync":{"op":"delete","id":"…"}}`.
 *
 * Whatever follows the last commit in the file is cut when the sink opens, so nothing else may write to it. While a
 * run has the file open, another process gets `LOCKED`.
 *
 * @example
 * await lastValueFrom(sync(taps, fileSink('data/taps.jsonl')));
 */
export function fileSink<T = Untyped>(path: string, options: FileSinkOptions = {}): Sink<T> {
  if (typeof path !== 'string' || path === '' || path.includes('\0'))
    throw badOption('fileSink', 'the path', "a file's path", path);
  checkOptions('fileSink', options, ['name']);
  const { name = path } = options;
  if (typeof name !== 'string' || name === '') throw badOption('fileSink', 'name', 'a string that is not empty', name);

  const absolute = resolve(path);
  const key = basename(name) === basename(path) ? '' : name;
  const token = randomBytes(9).toString('base64url');
  let epoch: 'none' | 'taken' | 'lost' = 'none';
  let acquired: Promise<SharedFile> | undefined;
  let cached: CachedLoad | undefined;

  const explain = (cause: unknown): unknown => {
    if (!UNUSABLE.has(codeOf(cause) ?? '')) return cause;
    const message = `fileSink cannot use ${JSON.stringify(path)}: ${messageOf(cause)}. Check the path and its permissions.`;
    return new PageSyncError('SINK_FAILED', message, { cause });
  };

  const close = async (): Promise<void> => {
    const file = acquired;
    acquired = undefined;
    // A failure to acquire was reported by the call that met it.
    cached = await (await file?.catch(() => undefined))?.release();
  };

  /** Runs `action` after checking that no newer instance has fenced this one. */
  const asOwner = async <R>(action: (slot: StoredSync, access: FileAccess) => Promise<R>): Promise<R> => {
    if (epoch === 'lost') throw fencedError(name);
    const wasOpen = acquired !== undefined;
    try {
      const file = await (acquired ??= SharedFile.acquire(absolute, cached));
      return await file.use(async (access) => {
        const owner = access.contents.slots.get(key)?.owner;
        if (epoch === 'taken' && owner !== undefined && owner !== token) epoch = 'lost';
        if (epoch === 'lost') throw fencedError(name);
        if (owner !== token) await access.write({ name: key, owner: token });
        epoch = 'taken';
        return action(access.contents.slots.get(key)!, access);
      });
    } catch (error) {
      if (!wasOpen) await close();
      throw explain(error);
    }
  };

  const sink: Sink<T> = {
    name,
    takesDeletes: true,
    destination: { name: absolute },
    open: () => asOwner(async (slot) => ({ ...checkpointOf(slot), ...(await readRequests(absolute, key)) })),
    async read() {
      try {
        const checkpoint = await SharedFile.read(absolute, ({ slots }) => checkpointOf(slots.get(key)));
        return { ...checkpoint, ...(await readRequests(absolute, key)) };
      } catch (error) {
        throw explain(error);
      }
    },
    storeRequest: (kind, value) =>
      writeRequest(absolute, key, kind, value).catch((error) => Promise.reject(explain(error))),
    commit: ({ id, parent, entries, deletes, state }: Commit<T>) =>
      asOwner(async ({ head }, access) => {
        if (head === id) return 'committed';
        if (head !== parent) return 'conflict';
        const lines = joinJson(changesOf({ entries, deletes }), '\n');
        await access.write({ name: key, head: id, state: [...state] }, lines);
        return 'committed';
      }),
    remove: () =>
      asOwner(async (_slot, access) => {
        await removeRequests(absolute, key);
        await access.write({ name: key, removed: true });
      }),
    close,
  };
  return withGroupCommit(takingJson(sink));
}
