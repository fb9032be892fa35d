export type { SinkFixture } from './fixture.js';
export { sinkConformance, type SinkLaw } from './sink-conformance.js';
