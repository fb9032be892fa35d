import { PageSyncError, type Sink } from 'rx-pagesync';

interface Slot {
  epoch: number;
  head?: string | undefined;
  state: Map<string, string>;
}

/** Stands for your store. Each method below is synchronous where yours needs one transaction. */
export interface Database {
  lines: string[];
  slots: Map<string, Slot>;
}

export function ownSink<T>(db: Database, name: string): Sink<T> {
  let epoch: number | undefined;
  let fenced = false;
  const own = () => {
    const slot: Slot = db.slots.get(name) ?? { epoch: 0, state: new Map() };
    epoch ??= slot.epoch + 1;
    fenced ||= slot.epoch > epoch;
    if (fenced) throw new PageSyncError('FENCED', `A newer runner has taken over ${name}.`);
    slot.epoch = epoch;
    db.slots.set(name, slot);
    return slot;
  };
  const copy = (slot?: Slot) => ({ head: slot?.head, state: new Map(slot?.state) });

  return {
    name,
    open: async () => copy(own()),
    read: async () => copy(db.slots.get(name)),
    async commit({ id, parent, entries, state }) {
      const slot = own();
      if (slot.head !== parent) return slot.head === id ? 'committed' : 'conflict';
      const lines = entries.map(({ json }) => json); // This can throw, so it goes before the first write.
      for (const line of lines) db.lines.push(line);
      for (const [key, value] of state) {
        if (value === null) slot.state.delete(key);
        else slot.state.set(key, value);
      }
      slot.head = id;
      return 'committed';
    },
    async remove() {
      own();
      db.slots.delete(name);
    },
  };
}
