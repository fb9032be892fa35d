export { offsetPaginate, type OffsetOptions } from '../../operators/offsetPaginate.js';
export { pageNumberPaginate, type PageNumberOptions } from '../../operators/pageNumberPaginate.js';
