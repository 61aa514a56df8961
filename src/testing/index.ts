export type { GivenUp } from "./harness/dead-letters.ts";
export {
  type DurableHarness,
  type Harness,
  type HarnessControls,
  type HarnessOptions,
  harness,
} from "./harness/harness.ts";
export { type RegistryFixture, registrySuite } from "./registry-suite.ts";
export { type RemoteFixture, remoteSuite } from "./remote-suite.ts";
export type { Scenario } from "./scenario.ts";
export type { StoreConnection, StoreFixture } from "./store/replica.ts";
export { storeSuite } from "./store-suite.ts";
export type { TransportFixture } from "./transport/rig.ts";
export { type TransportSuiteOptions, transportSuite } from "./transport-suite.ts";
