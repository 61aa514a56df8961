import { testRuntime } from "./runtime.ts";

testRuntime("bun", "1.5", "run", "--no-install");
