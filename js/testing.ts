/** `hookline/testing`: a model that follows a script, and the conformance suite for adapters. */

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
