import { testRuntime } from "./runtime.ts";

testRuntime("deno", "2.9", "run", "--allow-all");
