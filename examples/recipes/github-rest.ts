import { pipe } from 'rxjs';
import { dedupeByWatermark, formatTime, httpSource, keysetPaginate } from 'rx-pagesync';

export function githubIssues(repo: string, token: string, origin = 'https://api.github.com') {
  const api = httpSource({
    url: `${origin}/repos/${repo}/issues?state=all&sort=updated&direction=asc&per_page=100`,
    headers: { authorization: `Bearer ${token}` },
    query: ({ after, since }) => {
      const from = after ? new Date(after[0]) : since;
      // A second early, as GitHub does not promise that since includes its own time.
      return { since: from && formatTime(new Date(from.getTime() - 1000), 'iso-seconds') };
    },
    maxWait: '1h',
  });
  return pipe(
    keysetPaginate(api, { key: 'updated_at', inclusive: true, limit: 100 }),
    dedupeByWatermark({ time: 'updated_at', id: 'id', version: 'content' }),
  );
}
