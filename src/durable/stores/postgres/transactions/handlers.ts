import type { Semaphore } from "../../../../flow/semaphore.ts";
import { Setback } from "../../../inbox/handling/setbacks.ts";
import type { Lane } from "../../../ports/rows.ts";
import { sqlStateOf, sqlStates } from "../connection/failures.ts";
import type { Session } from "../connection/session.ts";
import { laneName } from "../inbox.ts";
import { type HandlerJob, runHandler } from "./handler-transaction.ts";
import type { PoolShares } from "./pool-shares.ts";
import type { Transactor } from "./transactor.ts";

/** Runs one app's transactional handlers, each subscription's in its share of the pool. */
export class Handlers<Tx> {
  readonly #run: (job: HandlerJob) => Promise<unknown>;
  readonly #shares: PoolShares;
  readonly #lanes = new Map<string, Semaphore>();

  constructor(session: Session, transactor: Transactor<Tx>, shares: PoolShares, isSharing: boolean) {
    const run = (job: HandlerJob): Promise<unknown> => runHandler(transactor, session, job);
    this.#run = isSharing ? (job) => run(job).catch(excuseDeadlock) : run;
    this.#shares = shares;
  }

  readonly reserve = (lane: Lane): number => {
    this.#shareOf(lane);
    return this.#shares.limit;
  };

  readonly transact = (job: HandlerJob): Promise<unknown> =>
    this.#shares.run(this.#shareOf(job.lane), () => this.#run(job), job.cancellation);

  close(): void {
    for (const share of this.#lanes.values()) this.#shares.leave(share);
  }

  #shareOf(lane: Lane): Semaphore {
    const share = this.#lanes.get(laneName(lane)) ?? this.#shares.join();
    this.#lanes.set(laneName(lane), share);
    return share;
  }
}

/** Shared transactions take locks in no order, so a deadlock need not be the fault even of a handler that is alone. */
function excuseDeadlock(error: unknown): never {
  throw sqlStateOf(error) === sqlStates.deadlock ? new Setback("deadlock", error) : error;
}
