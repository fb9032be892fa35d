import { PageSyncError, type Sink } from 'rx-pagesync';
import type { SinkFixture } from 'rx-pagesync/testing';

export type SinkFlaw =
  | 'locks'
  | 'no fencing'
  | 'retakes the epoch'
  | 'read fences'
  | 'no parent check'
  | 'compares numbers only'
  | 'applies a resent commit'
  | 'checks, then writes'
  | 'writes one by one'
  | 'records, then checkpoint'
  | 'checkpoint, then records'
  | 'ignores deletes'
  | 'drops empty values'
  | 'shares its map'
  | 'ignores the name'
  | 'remove drops records';

/** A store in memory with one flaw, or none. `locks` is no flaw, but another way to keep rivals apart. */
export function flawedFixture(...flaws: SinkFlaw[]): SinkFixture {
  const has = (flaw: SinkFlaw) => flaws.includes(flaw);
  const lines: string[] = [];
  const slots = new Map<string, { head?: string; state: Map<string, string>; epoch: number; holder?: object }>();

  function create(name: string): Sink {
    const key = has('ignores the name') ? '' : name;
    if (!slots.has(key)) slots.set(key, { state: new Map(), epoch: 0 });
    const slot = slots.get(key)!;
    let epoch: number | undefined;
    const checkEpoch = () => {
      if (epoch !== slot.epoch && !has('no fencing')) throw new PageSyncError('FENCED', 'A newer runner exists.');
    };
    const checkpoint = () => ({ head: slot.head, state: has('shares its map') ? slot.state : new Map(slot.state) });
    const same = (a?: string, b?: string) =>
      has('compares numbers only') ? a?.split('-')[0] === b?.split('-')[0] : a === b;

    const sink: Sink = {
      name,
      async open() {
        if (has('locks') && (slot.holder ??= sink) !== sink) throw new PageSyncError('LOCKED', 'It is in use.');
        if (epoch === undefined || has('retakes the epoch')) epoch = ++slot.epoch;
        checkEpoch();
        return checkpoint();
      },
      async close() {
        if (slot.holder === sink) slot.holder = undefined;
      },
      async read() {
        if (has('read fences') && epoch === undefined) slot.epoch++;
        return checkpoint();
      },
      async commit({ id, parent, entries, state }) {
        const refusal = () => {
          checkEpoch();
          if (same(slot.head, id)) return has('applies a resent commit') ? undefined : 'committed';
          return same(slot.head, parent) || has('no parent check') ? undefined : 'conflict';
        };
        const writeRecords = () => {
          if (has('writes one by one')) for (const entry of entries) lines.push(entry.json);
          else lines.push(...entries.map((entry) => entry.json));
        };
        const writeState = () => {
          for (const [field, value] of state) {
            if (value === null && has('ignores deletes')) continue;
            if (value === null || (value === '' && has('drops empty values'))) slot.state.delete(field);
            else slot.state.set(field, value);
          }
          slot.head = id;
        };

        const steps = has('checkpoint, then records') ? [writeState, writeRecords] : [writeRecords, writeState];
        let refused = refusal();
        if (refused) return refused;
        if (has('checks, then writes')) await Promise.resolve();
        steps[0]();
        if (has('records, then checkpoint') || has('checkpoint, then records')) {
          await Promise.resolve();
          checkEpoch();
          if (has('records, then checkpoint') && (refused = refusal())) return refused;
        }
        steps[1]();
        return 'committed';
      },
      async remove() {
        checkEpoch();
        slot.head = undefined;
        slot.state = new Map();
        if (has('remove drops records')) lines.length = 0;
      },
    };
    return sink;
  }

  return { create, records: () => lines.map((line) => JSON.parse(line)) };
}
