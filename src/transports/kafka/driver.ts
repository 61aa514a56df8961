import type * as Driver from "@platformatic/kafka";
import requireKafka from "../../flow/drivers/kafka.cjs";
import { loadDriver } from "../../flow/drivers/load.ts";
import { readJavaSnappy } from "./snappy.ts";

let loaded: typeof Driver | undefined;

export function driver(): typeof Driver {
  if (loaded === undefined) {
    const spec = Number.parseInt(process.versions.node, 10) < 22 ? "@platformatic/kafka@1" : "@platformatic/kafka";
    loaded = loadDriver<typeof Driver>(requireKafka, "kafka()", spec);
    readJavaSnappy(loaded.compressionsAlgorithms.snappy);
  }
  return loaded;
}
