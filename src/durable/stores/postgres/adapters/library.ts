import { WirepactError } from "../../../../contract/errors.ts";
import { isAnyError } from "../../../../contract/kinds.ts";
import type { Adapter, OpenTransaction, Statement } from "./adapter.ts";

/** What differs between database libraries. `Handle` is the part of a transaction that Wirepact itself calls. */
export interface Library<Tx, Handle> extends Omit<Adapter<Tx>, "execute"> {
  /** The call that starts a transaction, for error messages. */
  readonly opener: string;
  isTransaction(handle: Partial<Handle>): boolean;
  /** Resolves to the row count. */
  run(tx: Handle, statement: Statement): PromiseLike<unknown>;
  /** Whether the library refused a statement because its transaction is over. */
  saysEnded(error: Error): boolean;
}

export function adapterOf<Tx, Handle>(library: Library<Tx, Handle>): Adapter<Tx> {
  const { name, opener, poolSize, begin } = library;
  const refusal = (problem: string): WirepactError =>
    new WirepactError(
      "not_in_transaction",
      `${problem} Use the handle of ${opener}, and await all that uses it before the callback ends.`,
    );

  async function execute(tx: unknown, statement: Statement): Promise<unknown> {
    if (Object(tx) !== tx || !library.isTransaction(tx as Partial<Handle>)) {
      throw refusal(`The handle is not an open ${name} transaction.`);
    }
    try {
      return await library.run(tx as Handle, statement);
    } catch (error) {
      throw isAnyError(error) && library.saysEnded(error) ? refusal(`The ${name} transaction has ended.`) : error;
    }
  }

  return { name, poolSize, begin, execute };
}

/** A library whose transactions last as long as a callback, and whose handles refuse statements after it. */
export interface CallbackTransactions<Tx> {
  transact(callback: (tx: Tx) => Promise<void>): PromiseLike<unknown>;
  /** Sends text of several statements. */
  send(tx: Tx, sql: string): PromiseLike<unknown>;
  /** Stops the handle, and waits for what it has under way, if the library does not. */
  stop?(): Promise<void>;
}

/** Begins such a transaction, and keeps its callback waiting until it is told how to end. */
export async function beginInCallback<Tx>(
  library: CallbackTransactions<Tx>,
  opening: readonly string[],
): Promise<OpenTransaction<Tx>> {
  let callback: { resolve(): void; reject(reason: Error): void };
  let ended: Promise<unknown>;
  // A handle may be a function or a proxy, which a promise would ask for `then`.
  const { handle } = await new Promise<{ handle: Tx }>((begun, failed) => {
    const wait = (handle: Tx): Promise<void> =>
      new Promise((resolve, reject) => {
        callback = { resolve, reject };
        begun({ handle });
      });
    ended = Promise.resolve(library.transact(wait));
    ended.catch(failed);
  });
  const send = async (statements: readonly string[]): Promise<void> => {
    if (statements.length > 0) await library.send(handle, statements.join("; "));
  };
  const run = async (statements: readonly string[]): Promise<void> => {
    await library.stop?.();
    await send(statements);
  };
  const rollBack = async (): Promise<void> => {
    await library.stop?.();
    callback.reject(new Error("Wirepact rolled the transaction back."));
    await ended.catch(() => {});
  };
  try {
    await send(opening);
  } catch (error) {
    await rollBack();
    throw error;
  }
  return {
    handle,
    send,
    run,
    rollBack,
    async commit(closing): Promise<void> {
      await run(closing);
      callback.resolve();
      await ended;
    },
  };
}

/** Refuses, at start-up, a value that is not the library's root instance. */
export function demandRoot(isRoot: boolean, adapter: string, expected: string): void {
  if (!isRoot) throw new WirepactError("invalid_config", `${adapter}() takes ${expected}, and not a transaction.`);
}
