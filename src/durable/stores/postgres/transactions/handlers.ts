import type { Semaphore } from "../../../../flow/semaphore.ts";
import type { Lane } from "../../../ports/rows.ts";
import type { TransactionalJob } from "../../../ports/store.ts";
import type { Session } from "../connection/session.ts";
import { laneName } from "../inbox.ts";
import { type Job, runHandler } from "./handler-transaction.ts";
import type { PoolShares } from "./pool-shares.ts";
import { maxSharers, Sharing } from "./sharing.ts";
import type { Transactor } from "./transactor.ts";

interface Subscription {
  readonly share: Semaphore;
  transact(job: TransactionalJob): Promise<unknown>;
}

/** Runs one app's transactional handlers, each subscription's in its share of the pool. */
export class Handlers<Tx> {
  readonly #run: (job: Job) => Promise<unknown>;
  readonly #shares: PoolShares;
  readonly #isSharing: boolean;
  readonly #subscriptions = new Map<string, Subscription>();

  constructor(session: Session, transactor: Transactor<Tx>, shares: PoolShares, isSharing: boolean) {
    this.#run = (job) => runHandler(transactor, session, job);
    this.#shares = shares;
    this.#isSharing = isSharing;
  }

  readonly reserve = (lane: Lane): number => {
    this.#subscriptionOf(lane);
    return this.#shares.limit * (this.#isSharing ? maxSharers : 1);
  };

  readonly transact = (job: TransactionalJob): Promise<unknown> => this.#subscriptionOf(job.lane).transact(job);

  close(): void {
    for (const { share } of this.#subscriptions.values()) this.#shares.leave(share);
  }

  #subscriptionOf(lane: Lane): Subscription {
    const subscription = this.#subscriptions.get(laneName(lane)) ?? this.#subscribe();
    this.#subscriptions.set(laneName(lane), subscription);
    return subscription;
  }

  #subscribe(): Subscription {
    const share = this.#shares.join();
    const sharing = this.#isSharing ? new Sharing(this.#run, this.#shares, share) : undefined;
    const alone = (job: TransactionalJob): Promise<unknown> =>
      this.#shares.run(
        share,
        () => this.#run({ ...job, work: ({ handle }) => job.work(handle), seqs: () => [job.seq] }),
        job.cancellation,
      );
    return { share, transact: (job) => sharing?.transact(job) ?? alone(job) };
  }
}
