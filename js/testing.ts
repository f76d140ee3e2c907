/** `hookline/testing`: a model that follows a script, and the conformance suites for adapters and stores. */

export { adapterConformance, type ConformanceCase } from './testing/adapters.js'
export type {
  AdapterFeature,
  AdapterUnderTest,
  TestInput,
  TestModel,
  TestOutcome,
  TestReply,
  TestTool,
} from './testing/scene.js'
export * from './testing/scripted.js'
export { storeConformance } from './testing/stores.js'
