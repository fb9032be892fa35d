import { badOption } from '../../core/options.js';
import { Collection, type Version } from './collection.js';
import type { ApiEvent } from './events.js';
import type { ApiSettings } from './options.js';
import { Pages, type Query, type Refusal, type Reply } from './pages.js';

/** The API behind both `simulatedApi` and `exactlyOnce`. */
export class Simulator {
  readonly settings: ApiSettings;
  readonly collection: Collection;
  readonly pages: Pages;
  requests: number = 0;

  constructor(settings: ApiSettings) {
    this.settings = settings;
    this.collection = new Collection(settings);
    this.pages = new Pages(settings, this.collection);
  }

  answer(query: Query | Refusal): Reply {
    this.requests++;
    return 'status' in query ? query : this.pages.answer(query);
  }

  /** Returns the versions that the event made or deleted. */
  apply(event: ApiEvent): Version[] {
    const { collection, pages } = this;
    switch (event?.type) {
      case 'insert':
        return Array.from({ length: event.count ?? 1 }, () => collection.insert(event.late ?? 0));
      case 'update':
        return listOf(collection.update(event.row, event.late ?? 0));
      case 'delete':
        return listOf(collection.delete(event.row));
      case 'tick':
        collection.tick(event.ms);
        return [];
      case 'expire':
        pages.expire();
        return [];
      case 'fail':
      case 'replay':
      case 'short':
      case 'empty':
      case 'reorder':
        pages.arm(event);
        return [];
      default:
        throw badOption('simulatedApi', 'the event', "an ApiEvent, such as { type: 'insert' }", event);
    }
  }
}

function listOf(version: Version | undefined): Version[] {
  return version ? [version] : [];
}
