import { work } from '../../support/crash-worker.js';
import { postgresPool } from '../../support/postgres.js';
import { loggingSink } from './fixture.js';

await work(loggingSink(postgresPool(process.env.DATABASE_URL!), process.env.SCHEMA!));
