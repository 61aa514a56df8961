// An outbox, a relay to RabbitMQ, a consumer that fills an inbox, and the inbox's handler.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type ConfirmChannel, connect } from "amqplib";
import pg from "pg";
import {
  createReplicationSemaphoreConcurrencyController,
  type DatabaseClient,
  DatabaseSetup,
  getDefaultLogger,
  initializeMessageStorage,
  initializeReplicationMessageListener,
  type MessageStorage,
  type OutboxOrInbox,
  type TransactionalMessage,
} from "pg-transactional-outbox";
import type { Receiver, Sender } from "../drivers/pipeline-roles.ts";
import type { Database } from "../drivers/postgres-stack.ts";
import { Order } from "../workload/order.ts";
import { named, placeOrders, untilEmpty } from "../workload/postgres.ts";

const queue = "orders";
const concurrency = 16;
const logger = Object.assign(getDefaultLogger(), { level: "warn" });

/** The library releases only what is an instance of pg's client, so this inherits from the real one. */
function prepared(client: pg.PoolClient): DatabaseClient {
  return Object.assign(Object.create(client), {
    query(text: string, values?: unknown[]) {
      if (!values) return client.query(text);
      const query = named(text, values);
      return text.includes("FOR NO KEY UPDATE") ? lockWhenVisible(client, query) : client.query(query);
    },
  });
}

/** Replication can deliver a message just before its row is visible. The library would skip that message for good. */
async function lockWhenVisible(client: pg.PoolClient, query: pg.QueryConfig): Promise<pg.QueryResult> {
  for (let attempt = 1; ; attempt++) {
    const result = await client.query(query);
    if (result.rowCount || attempt === 1000) return result;
    await sleep(1);
  }
}

async function openChannel({ brokerUrl }: Database): Promise<ConfirmChannel> {
  const connection = await connect(brokerUrl as string, { noDelay: true });
  const channel = await connection.createConfirmChannel();
  await channel.assertQueue(queue, { durable: true, arguments: { "x-queue-type": "quorum" } });
  return channel;
}

/** Creates the table, and follows it by logical replication. Resolves to the function that adds a message to it. */
async function startBox(
  table: OutboxOrInbox,
  url: string,
  handle: (message: TransactionalMessage) => Promise<void>,
): Promise<MessageStorage> {
  const pool = new pg.Pool({ connectionString: url, max: concurrency });
  const names = { schema: "public", table, publication: table, replicationSlot: table };
  const setup = { ...names, outboxOrInbox: table, database: new URL(url).pathname.slice(1), listenerRole: "postgres" };
  await pool.query(DatabaseSetup.dropAndCreateTable(setup));
  await pool.query(DatabaseSetup.setupReplicationCore(setup));
  await pool.query("SELECT pg_create_logical_replication_slot($1, 'pgoutput')", [table]);

  const settings = {
    dbSchema: "public",
    dbTable: table,
    dbPublication: table,
    dbReplicationSlot: table,
    enableMaxAttemptsProtection: false,
    // It would cost one more commit for each message.
    enablePoisonousMessageProtection: false,
    messageCleanupIntervalInMs: 0,
  };
  const config = { outboxOrInbox: table, dbListenerConfig: { connectionString: url }, settings };
  initializeReplicationMessageListener(config, { handle }, logger, {
    concurrencyStrategy: createReplicationSemaphoreConcurrencyController(concurrency),
    messageProcessingDbClientStrategy: {
      getClient: async () => prepared(await pool.connect()),
      shutdown: () => pool.end(),
    },
  });
  return initializeMessageStorage(config, logger);
}

export async function sender(database: Database): Promise<Sender> {
  const channel = await openChannel(database);
  const store = await startBox("outbox", database.url, ({ id, aggregateType, aggregateId, messageType, payload }) => {
    const body = Buffer.from(JSON.stringify({ id, aggregateType, aggregateId, messageType, payload }));
    return new Promise((resolve, reject) => {
      channel.sendToQueue(queue, body, { persistent: true }, (error) => (error ? reject(error) : resolve()));
    });
  });
  const pool = new pg.Pool({ connectionString: database.url, max: 16 });

  async function enqueue(client: pg.PoolClient, orders: readonly Order[]): Promise<void> {
    for (const order of orders) {
      const about = { aggregateType: "order", aggregateId: String(order.id), messageType: "placed" };
      await store({ id: randomUUID(), ...about, payload: Order.parse(order) }, prepared(client));
    }
  }

  return { publish: (orders, onCommit) => placeOrders(pool, orders, (client) => enqueue(client, orders), onCommit) };
}

export async function receiver(database: Database, handle: (order: Order) => void): Promise<Receiver> {
  const store = await startBox("inbox", database.receiverUrl, async ({ payload }) => handle(Order.parse(payload)));
  const inbox = new pg.Pool({ connectionString: database.receiverUrl, max: concurrency });
  const outbox = new pg.Pool({ connectionString: database.url, max: 1 });
  const channel = await openChannel(database);
  await channel.prefetch(200);
  await channel.consume(queue, async (delivery) => {
    if (!delivery) throw new Error("RabbitMQ cancelled the consumer.");
    const client = await inbox.connect();
    await store(JSON.parse(delivery.content.toString()), prepared(client));
    client.release();
    channel.ack(delivery);
  });
  return {
    // Both tables are read from here, after the last arrival, so that polling them does not slow the run.
    async settled() {
      await untilEmpty(outbox, "SELECT FROM outbox WHERE processed_at IS NULL");
      await untilEmpty(inbox, "SELECT FROM inbox WHERE processed_at IS NULL");
    },
  };
}
