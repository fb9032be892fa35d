import { pipe } from 'rxjs';
import { cursorPaginate, dedupeByWatermark, formatTime, httpSource } from 'rx-pagesync';

export function githubIssueNodes(owner: string, name: string, token: string, origin = 'https://api.github.com') {
  const query = `query ($owner: String!, $name: String!, $after: String, $since: DateTime) {
    repository(owner: $owner, name: $name) {
      issues(first: 100, after: $after, filterBy: { since: $since }, orderBy: { field: UPDATED_AT, direction: ASC }) {
        edges { node { id updatedAt title state } }
        pageInfo { endCursor hasNextPage }
      }
    }
  }`;
  const api = httpSource({
    url: `${origin}/graphql`,
    headers: { authorization: `Bearer ${token}` },
    body: ({ cursor, since }) => ({
      query,
      variables: { owner, name, after: cursor, since: formatTime(since, 'iso-seconds') },
    }),
    records: (body) => body.data.repository.issues.edges.map((edge: { node: unknown }) => edge.node),
    maxWait: '1h',
  });
  const pageInfo = 'data.repository.issues.pageInfo';
  return pipe(
    cursorPaginate(api, { next: `${pageInfo}.endCursor`, hasMore: `${pageInfo}.hasNextPage` }),
    dedupeByWatermark({ time: 'updatedAt', id: 'id', order: 'asc', version: 'content' }),
  );
}
