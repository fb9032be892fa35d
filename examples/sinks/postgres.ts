import pg from 'pg';
import { postgresSink } from 'rx-pagesync/postgres';
import type { Tap } from './tap.js';

export function readyTable(connectionString: string) {
  const pool = new pg.Pool({ connectionString });
  pool.on('error', console.error); // Without a listener, pg ends the process when an idle connection breaks.
  const sink = postgresSink<Tap>(pool, { table: 'taps' });
  return { pool, sink };
}

export function ownTable(pool: pg.Pool) {
  const sink = postgresSink<Tap>(pool, {
    table: 'fares',
    columns: { id: 'transaction_id', tapped_at: 'tap_timestamp', amount: 'fare.amount' },
    version: 'tapped_at',
  });
  return sink;
}

export function ownWrite(pool: pg.Pool) {
  const sink = postgresSink<Tap>(pool, {
    name: 'tap-history',
    write: (client, entries) =>
      client.query('INSERT INTO tap_history (tap) SELECT unnest($1::jsonb[])', [entries.map(({ json }) => json)]),
  });
  return sink;
}
