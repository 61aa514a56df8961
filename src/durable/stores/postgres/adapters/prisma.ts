import { maxTimerMs } from "../../../../contract/numbers.ts";
import { deadHandle } from "../connection/failures.ts";
import type { Adapter } from "./adapter.ts";
import { adapterOf, beginInCallback, type CallbackTransactions, demandRoot } from "./library.ts";

/** A `PrismaClient`, extended or not, whose interactive transactions are `Tx`. */
export interface PrismaLike<Tx> {
  $connect(): Promise<void>;
  $transaction<Result>(work: (tx: Tx) => Promise<Result>, options?: Limits): Promise<Result>;
}

interface Limits {
  maxWait?: number;
  timeout?: number;
}

interface Extensible<Tx> {
  $extends(extension: { query: { $allOperations(operation: Operation): Promise<unknown> } }): PrismaLike<Tx>;
}

interface Operation {
  readonly args: unknown;
  query(args: unknown): PromiseLike<unknown>;
}

interface Handle {
  /** Only the root client has it. */
  readonly $connect: undefined;
  $executeRawUnsafe(sql: string, ...parameters: string[]): PromiseLike<unknown>;
}

/** Lets the handler's own timeout come first, since its error names the option to change. */
const marginMs = 1000;

/** Makes `publishIn` take, and `ctx.tx` be, the client of a Prisma interactive transaction, with your models. */
export function prismaAdapter<Tx>(prisma: PrismaLike<Tx>): Adapter<Tx> {
  demandRoot(typeof prisma?.$connect === "function", "prismaAdapter", "a PrismaClient");
  return adapterOf<Tx, Handle>({
    name: "Prisma",
    opener: "prisma.$transaction(async (tx) => ...)",
    begin: (opening, timeoutMs) => beginInCallback(oneTransaction(prisma, timeoutMs), opening),
    isTransaction: (tx) => typeof tx.$executeRawUnsafe === "function" && tx.$connect === undefined,
    run: (tx, { before, parameter, after }) => tx.$executeRawUnsafe(`${before}$1${after}`, parameter),
    saysEnded: (error) => "code" in error && error.code === "P2028",
  });
}

/**
 * Prisma checks that a transaction is open only when an operation starts, so the later statements of a nested write
 * would run after a rollback. An extension sees each operation start and end.
 */
function oneTransaction<Tx>(prisma: PrismaLike<Tx>, timeoutMs: number | undefined): CallbackTransactions<Tx> {
  const running = new Set<Promise<unknown>>();
  let isStopped = false;
  let ownSql: string | undefined;

  async function $allOperations({ args, query }: Operation): Promise<unknown> {
    if (isStopped && !(Array.isArray(args) && args[0] === ownSql)) throw deadHandle();
    const operation = Promise.resolve(query(args));
    running.add(operation);
    return operation.finally(() => running.delete(operation));
  }

  const watched = (prisma as unknown as Extensible<Tx>).$extends({ query: { $allOperations } });
  // By default Prisma waits 2 s for a connection and ends a transaction after 5 s.
  const limit = timeoutMs === undefined ? undefined : Math.min(timeoutMs + marginMs, maxTimerMs);
  return {
    transact: (callback) =>
      watched.$transaction(callback, limit === undefined ? undefined : { maxWait: limit, timeout: limit }),
    send(tx, sql): PromiseLike<unknown> {
      ownSql = sql;
      return (tx as Handle).$executeRawUnsafe(sql);
    },
    async stop(): Promise<void> {
      isStopped = true;
      await Promise.allSettled(running);
    },
  };
}
