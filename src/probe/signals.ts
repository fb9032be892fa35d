import { isObject } from '../core/values/is-object.js';
import LinkHeader from 'http-link-header';
import { plainName } from '../http/secrets.js';
import { CONVENTIONS, NAMES } from './conventions.js';
import { isScalar, leavesOf, toWholeNumber, valueAt } from './fields.js';

/** The parts of a response that can say something about the list. */
export interface ResponseParts {
  readonly body: unknown;
  readonly headers: Readonly<Record<string, string | undefined>>;
  readonly failure?: string | undefined;
}

/** Where a response holds a value that is about the list, such as its total or the next link. */
export type ResponsePlace =
  | { readonly in: 'body'; readonly path: string }
  | { readonly in: 'header'; readonly name: string }
  | { readonly in: 'link-header' }
  /** In an array such as `[{ rel: 'next', href }]`. `rel` and `href` are the names of those two keys. */
  | { readonly in: 'links'; readonly path: string; readonly rel: string; readonly href: string };

/** A field of the body that says whether there is more. */
export interface MoreSignal {
  readonly path: string;
  /** A flag for more, a flag for the last page, a count of what is left, or a next link that is there or not. */
  readonly kind: 'more' | 'last' | 'count' | 'link';
}

function linkInHeader(header: string | undefined, rel: string = 'next'): string | undefined {
  try {
    return LinkHeader.parse(header ?? '')
      .rel(rel)
      .find((link) => !link.anchor)?.uri;
  } catch {
    return undefined; // A malformed header offers no link.
  }
}

/** The text at a place. `undefined` if it is missing, `null`, `false` or empty. */
export function readPlace(place: ResponsePlace, { body, headers }: ResponseParts): string | undefined {
  let value: unknown;
  if (place.in === 'body') value = valueAt(body, place.path);
  else if (place.in === 'header') value = headers[place.name];
  else if (place.in === 'link-header') value = linkInHeader(headers.link);
  else value = [valueAt(body, place.path)].flat().find((link) => link?.[place.rel] === 'next')?.[place.href];
  return isScalar(value) ? String(value) : undefined;
}

export function showPlace(place: ResponsePlace): string {
  return 'path' in place ? place.path : `the ${place.in === 'header' ? place.name : 'Link'} header`;
}

/** The places that may hold the next link or token, each with a value of its own. */
export function nextPlaces(answer: ResponseParts, hint: string | undefined): ResponsePlace[] {
  if (hint !== undefined) return readPlace({ in: 'body', path: hint }, answer) ? [{ in: 'body', path: hint }] : [];
  const isNext = (name: string): boolean => NAMES.next.test(plainName(name)) && !NAMES.notNext.test(plainName(name));
  const leaves = leavesOf(answer.body);
  const places: ResponsePlace[] = [
    { in: 'link-header' },
    ...leaves.filter(({ path }) => isNext(path)).map(({ path }) => ({ in: 'body', path }) as const),
    ...leaves.flatMap(({ path, key, value }): ResponsePlace[] => {
      const link: unknown = /^links?$/.test(plainName(key)) && Array.isArray(value) ? value[0] : undefined;
      if (!isObject(link)) return [];
      return [
        { in: 'links', path, rel: 'relation' in link ? 'relation' : 'rel', href: 'url' in link ? 'url' : 'href' },
      ];
    }),
    ...Object.keys(answer.headers)
      .filter(isNext)
      .map((name) => ({ in: 'header', name }) as const),
  ];
  const values = places.map((place) => readPlace(place, answer));
  return places.filter(
    (_, index) => ![undefined, '0'].includes(values[index]) && values.indexOf(values[index]) === index,
  );
}

export function isLink(place: ResponsePlace, text: string): boolean {
  return (
    place.in === 'link-header' || place.in === 'links' || /^(https?:\/\/|[\w./-]*\?[^=]+=|\/[\w-]+\/[^+=]*$)/.test(text)
  );
}

export function totalPlaces(answer: ResponseParts): ResponsePlace[] {
  const isTotal = (name: string): boolean => NAMES.total.test(plainName(name));
  const places: ResponsePlace[] = [
    ...leavesOf(answer.body)
      .filter(({ key, parents }) => isTotal(key) || (key === 'value' && parents.at(-1) === 'total'))
      .map(({ path }) => ({ in: 'body', path }) as const),
    ...Object.keys(answer.headers)
      .filter((name) => isTotal(name) || name === 'content-range')
      .map((name) => ({ in: 'header', name }) as const),
  ];
  return places.filter((place) => readTotal(place, answer) !== undefined);
}

/** A `Content-Range` has its total after the slash. */
export function readTotal(place: ResponsePlace, answer: ResponseParts): number | undefined {
  return toWholeNumber(readPlace(place, answer)?.split('/').at(-1));
}

/** How many pages the response says there are, by a count or by its link to the last. It is one less if they count from 0. */
export function readPageCount({ body, headers }: ResponseParts): number | undefined {
  const leaves = leavesOf(body);
  const named = [...leaves.map(({ key, value }) => [key, value] as const), ...Object.entries(headers)];
  const lastLink = linkInHeader(headers.link, 'last') ?? leaves.find(({ key }) => key === 'last')?.value;
  const inLink = new URLSearchParams(typeof lastLink === 'string' ? /\?([^#]*)/.exec(lastLink)?.[1] : '');
  return [
    ...named.filter(([name]) => NAMES.pageCount.test(plainName(name))).map(([, value]) => value),
    ...Object.values(CONVENTIONS).flatMap(({ page = [] }) => page.map((name) => inLink.get(name))),
  ].flatMap((value) => toWholeNumber(value) ?? [])[0];
}

/** The path of a field which says that the API has left records out. */
export function cutShortAt({ body }: ResponseParts): string | undefined {
  return leavesOf(body).find(({ path, key, value }) =>
    typeof value === 'string'
      ? /status|state/i.test(path) && NAMES.cutShort.test(plainName(value))
      : value === true && NAMES.cutShort.test(plainName(key)),
  )?.path;
}

export function moreSignals(answer: ResponseParts): MoreSignal[] {
  const flags = leavesOf(answer.body).flatMap(({ path, key, value }): MoreSignal[] => {
    if (NAMES.last.test(plainName(key))) return typeof value === 'boolean' ? [{ path, kind: 'last' }] : [];
    if (!NAMES.more.test(plainName(key))) return [];
    return typeof value === 'boolean'
      ? [{ path, kind: 'more' }]
      : typeof value === 'number'
        ? [{ path, kind: 'count' }]
        : [];
  });
  const links = nextPlaces(answer, undefined).flatMap((place): MoreSignal[] =>
    place.in === 'body' ? [{ path: place.path, kind: 'link' }] : [],
  );
  return [...flags, ...links];
}

/** `undefined` if the response does not say. */
export function saysMore({ path, kind }: MoreSignal, { body, failure }: ResponseParts): boolean | undefined {
  const value: unknown = valueAt(body, path);
  if (failure !== undefined) return undefined;
  if (kind === 'link') return Boolean(value);
  if (kind === 'count') return Number(value ?? 0) > 0;
  return typeof value === 'boolean' ? value === (kind === 'more') : undefined;
}
