import { fileSink } from 'rx-pagesync';
import { work } from '../../support/crash-worker.js';

await work(fileSink(process.env.FILE!));
