import { defineConfig } from "vitest/config";
import usual from "../../vitest.config.ts";

export default defineConfig({
  ...usual,
  test: {
    ...usual.test,
    include: ["test/hosts/*.host.ts"],
    testTimeout: 300_000,
    hookTimeout: 600_000,
    maxWorkers: 1,
    reporters: "verbose",
    env: {
      DO_NOT_TRACK: "1",
      NEXT_TELEMETRY_DISABLED: "1",
      DENO_NO_UPDATE_CHECK: "1",
      PM2_DISABLE_VERSION_CHECK: "true",
      PM2_DISCRETE_MODE: "true",
    },
  },
});
