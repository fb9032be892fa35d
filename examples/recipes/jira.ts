import { pipe } from 'rxjs';
import { cursorPaginate, dedupeByWatermark, formatTime, httpSource } from 'rx-pagesync';

export function jiraIssues(origin: string, email: string, token: string, zone: string) {
  const api = httpSource({
    url: `${origin}/rest/api/3/search/jql`,
    headers: { authorization: `Basic ${btoa(`${email}:${token}`)}` },
    body: ({ cursor, since = new Date('2000-01-01') }) => ({
      jql: `updated >= "${formatTime(since, 'local-minutes', { zone })}" ORDER BY created ASC`,
      fields: ['summary', 'status', 'updated'],
      maxResults: 100,
      nextPageToken: cursor,
    }),
    records: 'issues',
  });
  return pipe(
    cursorPaginate(api, { next: 'nextPageToken', hasMore: (body) => !body.isLast }),
    dedupeByWatermark({ time: 'fields.updated', id: 'id', lookback: '10m' }),
  );
}
