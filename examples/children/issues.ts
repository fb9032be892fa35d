import { pipe } from 'rxjs';
import { type Sink, dedupeByWatermark, httpSource, keysetPaginate, mapRecords, syncChildren } from 'rx-pagesync';

interface Repo {
  id: number;
}

export interface Issue {
  number: number;
  updatedAt: string;
}

export function syncIssues(origin: string, sinkFor: (name: string) => Sink) {
  const repos = keysetPaginate(
    httpSource<Repo>({ url: `${origin}/repos`, query: ({ after }) => ({ after: after?.[0] }) }),
    { key: 'id' },
  );

  const issuesOf = (repo: Repo) => {
    const api = httpSource<Issue>({
      url: `${origin}/repos/${repo.id}/issues`,
      query: ({ after, since }) => ({ since, after_ts: after?.[0], after_number: after?.[1] }),
    });
    return pipe(
      keysetPaginate(api, { key: ['updatedAt', 'number'] }),
      mapRecords((issue) => ({ ...issue, repo: repo.id })),
      dedupeByWatermark({ time: 'updatedAt', id: ['repo', 'number'] }),
    );
  };

  const progress = syncChildren(repos, issuesOf, sinkFor, { name: 'issues', id: 'id', concurrency: 8 });
  return progress;
}
