import { smallAndLarge } from "../../drivers/rounds.ts";
import { onEachStore } from "../../drivers/stores.ts";

const contender = "contenders/wirepact-runs.ts";

export default onEachStore((store) => ({
  results: smallAndLarge(store, {
    role: [contender, "results"],
    sizes: [10_000, 1_000_000],
    of: "bytes in each result",
    unit: "MB/s",
    rows: { "": "Runs of three steps" },
  }),
  wait: smallAndLarge(store, {
    role: [contender, "waits"],
    sizes: [1000, 5000],
    of: "runs",
    unit: "runs/s",
    rows: { begin: "Runs start and reach waitFor()", wake: "Their events end them" },
  }),
}));
