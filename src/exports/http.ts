export { linkPaginate, type LinkOptions } from '../../operators/linkPaginate.js';
export { HttpError } from '../http/errors.js';
export { formatTime, type FormatTimeOptions, type TimeSpelling } from '../http/format-time.js';
export { rateLimiter, type RateLimiter, type RateLimiterOptions } from '../http/limiter.js';
export { oauth2, type OAuth2Options } from '../http/oauth2.js';
export type { HttpResponse, HttpSourceOptions, TokenProvider, Verdict } from '../http/options.js';
export { httpSource } from '../http/source.js';
