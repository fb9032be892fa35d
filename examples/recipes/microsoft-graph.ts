import { pipe } from 'rxjs';
import { type TokenProvider, dedupeByWatermark, httpSource, linkPaginate, rewindOnExpire } from 'rx-pagesync';

export function graphUsers(auth: TokenProvider, origin = 'https://graph.microsoft.com') {
  const api = httpSource({
    url: `${origin}/v1.0/users/delta?$select=displayName,mail`,
    auth,
    records: 'value',
    classify: ({ body }) => (body.error?.code === 'syncStateNotFound' ? 'expired' : undefined),
  });
  return pipe(
    linkPaginate(api, { next: '@odata.nextLink', syncToken: '@odata.deltaLink' }),
    rewindOnExpire(),
    dedupeByWatermark({ id: 'id' }),
  );
}
