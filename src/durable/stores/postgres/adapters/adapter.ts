/**
 * One statement with one text parameter, of whose result only the row count matters. Query builders differ on placeholders, arrays, JSON and result
 * shapes, and this is what works through all of them. It may be a CALL. With NULL for its parameter, it does nothing.
 */
export interface Statement {
  readonly before: string;
  readonly parameter: string;
  readonly after: string;
}

/** Lets Wirepact work inside the transactions of one database library. `Tx` is that library's transaction handle. */
export interface Adapter<Tx> {
  readonly name: string;
  /** The size of the pool that its transactions come from, if that is the library's own and the library tells. */
  readonly poolSize?: number | undefined;
  /**
   * Begins a transaction, in which the statements of `opening` have run. If it rejects, it holds no connection. The
   * library must not end the transaction by itself before `timeoutMs`, if that is given.
   */
  begin(opening: readonly string[], timeoutMs: number | undefined): Promise<OpenTransaction<Tx>>;
  /**
   * Runs a statement in a transaction or a savepoint of it, in order with the handle's other statements. It rejects
   * with `not_in_transaction`, having run nothing, for any other handle, and for a transaction that has ended. It resolves
   * to the statement's row count, which only `cancelIn` needs.
   */
  execute(tx: unknown, statement: Statement): Promise<unknown>;
}

/**
 * A transaction that Wirepact has begun. The first call of `run`, `commit` or `rollBack` says that the user's code is over. From then on,
 * a statement on the handle is either refused or shares the transaction's fate, and none reaches the connection later.
 * Its statements have no parameters and no result.
 */
export interface OpenTransaction<Tx> {
  readonly handle: Tx;
  /** Runs statements, and leaves the handle as it is. */
  send(statements: readonly string[]): Promise<unknown>;
  /** Runs statements after those of the handle. It rejects with `transaction_ended` if the library knows that to be so. */
  run(statements: readonly string[]): Promise<void>;
  /** Runs statements, commits and frees the connection. If it rejects, the caller rolls back. */
  commit(closing: readonly string[]): Promise<void>;
  /** Frees the connection. It never rejects. */
  rollBack(): Promise<void>;
}
