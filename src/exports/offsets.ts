export { offsetPaginate, type OffsetOptions } from '../../operators/offsetPaginate.js';
export { pageNumberPaginate, type PageNumberOptions } from '../../operators/pageNumberPaginate.js';
export { skewAlarm, type SkewAlarmOptions } from '../../operators/skewAlarm.js';
export { verifyTotal, type VerifyTotalOptions } from '../../operators/verifyTotal.js';
