import { pipeline } from "../../drivers/pipeline.ts";
import { rabbitmqUrl } from "../../drivers/rabbitmq-pipeline.ts";
import { sqliteEntry } from "../../drivers/sqlite-pipeline.ts";
import { bulk } from "../../drivers/stores.ts";
import type { Row, Rows, Side } from "../../harness/row.ts";

const onSqlite =
  (batchSize?: number): Side =>
  (trial) => {
    const { options, commits } = sqliteEntry(trial);
    const contender = "contenders/wirepact-durable.ts";
    const entry = { contender, options: { ...options, transactional: true, batchSize }, commits };
    return pipeline(trial, { ...bulk, messages: 30_000 }, entry);
  };

const onRabbitmq =
  (size?: number): Side =>
  async (trial) => {
    const entry = { contender: "contenders/wirepact-batches.ts", options: { url: await rabbitmqUrl(trial), size } };
    return pipeline(trial, { messages: 20_000, perTransaction: 1, inFlight: 64 }, entry);
  };

/** Makes the row for a size. The rows share the run of plain `subscribe`. */
function batches(work: string, sideOf: (size?: number) => Side, servers?: Row["servers"]): (size: number) => Row {
  const terms = { unit: "msg/s", peerName: "Wirepact, subscribe", peer: sideOf(), servers };
  return (size) => ({ ...terms, work: `subscribeMany with a size of ${size}, ${work}.`, ours: sideOf(size) });
}

const inSqlite = batches("where each order's insert commits with the settlement", onSqlite);
const overRabbitmq = batches("over RabbitMQ", onRabbitmq, ["rabbitmq"]);

export default {
  "sqlite-many-10": inSqlite(10),
  "sqlite-many-500": inSqlite(500),
  "rabbitmq-many-10": overRabbitmq(10),
  "rabbitmq-many-500": overRabbitmq(500),
} satisfies Rows;
