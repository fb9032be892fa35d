import { badOption, toCount, toMilliseconds } from '../../core/values/options.js';
import { Collection, type Version } from './collection.js';
import type { ApiEvent } from './events.js';
import type { ApiSettings } from './options.js';
import { Pages, type Query, type ErrorReply, type SimulatedReply } from './pages.js';

const NAME = 'simulatedApi';

/** The API behind both `simulatedApi` and `exactlyOnce`. */
export class Simulator {
  readonly settings: ApiSettings;
  readonly collection: Collection;
  readonly pages: Pages;
  requests: number = 0;

  constructor(settings: ApiSettings) {
    this.settings = settings;
    this.collection = new Collection(settings);
    this.pages = new Pages(this.collection);
  }

  answer(query: Query | ErrorReply): SimulatedReply {
    this.requests++;
    return 'status' in query ? query : this.pages.answer(query);
  }

  /** Returns the versions that the event made or deleted. */
  apply(event: ApiEvent): Version[] {
    const { collection, pages } = this;
    switch (event?.type) {
      case 'insert':
        return repeated(event, () => collection.insert(lateBy(event)));
      case 'update':
        return repeated(event, (n) => collection.update(whole('row', event.row) + n, lateBy(event), false));
      case 'silentUpdate':
        return repeated(event, (n) => collection.update(whole('row', event.row) + n, 0, true));
      case 'otherList':
        return collection.replaceAll(spans('rows', event.rows, 0));
      case 'clocks':
        collection.setClocks(spans('ahead', event.ahead, 1), event.headerOnly === true);
        return [];
      case 'outage':
        pages.emptyReplies = whole('requests', event.requests);
        return [];
      case 'delete':
        return repeated(event, () => collection.delete(whole('row', event.row)));
      case 'tick':
        collection.tick(toMilliseconds(NAME, 'ms', event.ms));
        return [];
      case 'expire':
        pages.expire();
        return [];
      case 'fail':
      case 'replay':
      case 'short':
      case 'empty':
      case 'reorder':
        pages.queueFault(event);
        return [];
      default:
        throw badOption(NAME, 'the event', "an ApiEvent, such as { type: 'insert' }", event);
    }
  }
}

function whole(option: string, value: number): number {
  return toCount(NAME, option, value, 0);
}

function spans(option: string, values: readonly number[], minLength: number): readonly number[] {
  if (Array.isArray(values) && values.length >= minLength && values.every(Number.isFinite)) return values;
  throw badOption(NAME, option, 'a list of milliseconds', values);
}

function lateBy({ late = 0 }: { readonly late?: number }): number {
  if (Number.isFinite(late)) return late;
  throw badOption(NAME, 'late', 'a number of milliseconds', late);
}

function repeated({ count = 1 }: { readonly count?: number }, change: (n: number) => Version | undefined): Version[] {
  return Array.from({ length: whole('count', count) }, (_, n) => change(n)).filter((version) => version !== undefined);
}
