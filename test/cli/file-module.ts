import { existsSync } from 'node:fs';
import { pipe } from 'rxjs';
import { dedupeByWatermark, fileSink, httpSource, keysetPaginate, mapRecords, pageBudget } from 'rx-pagesync';
import { until } from '../support/process.js';

const { API_URL, FILE, BUDGET = 'Infinity', ID = 'id', GATE, THROW } = process.env;

const api = httpSource({
  url: API_URL!,
  query: ({ after, since }) => ({ since, after_ts: after?.[0] }),
  records: 'items',
  retries: 0,
});
const file = fileSink(FILE!);

// Like a client that is left open, this keeps Node from ending by itself.
setInterval(() => {}, 1000);

export default {
  pipeline: pipe(
    keysetPaginate(api, { key: ['updatedAt', 'id'] }),
    dedupeByWatermark({ time: 'updatedAt', id: ID }),
    pageBudget(Number(BUDGET)),
    mapRecords((record) => {
      if (THROW) throw Object.assign(new Error(THROW), { token: 'hunter2' });
      return record;
    }),
  ),
  sink: {
    ...file,
    /** With `GATE`, a commit waits for that file to appear. */
    async commit(commit) {
      if (GATE) {
        console.error('committing');
        await until('the gate', () => existsSync(GATE));
      }
      return file.commit(commit);
    },
  },
  close: async () => console.error('closed'),
};
