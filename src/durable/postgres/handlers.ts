import type { Lane } from "../rows.ts";
import type { TransactionalJob } from "../store.ts";
import { type Job, runHandler } from "./handler-transaction.ts";
import { laneName } from "./inbox.ts";
import type { Session } from "./session.ts";
import { maxSharers, Sharing } from "./sharing.ts";
import type { Transactor } from "./transactions.ts";
import type { Share, Turns } from "./turns.ts";

interface Subscription {
  readonly share: Share;
  transact(job: TransactionalJob): Promise<unknown>;
}

/** Runs one app's transactional handlers, each subscription's in its share of the pool. */
export class Handlers<Tx> {
  readonly #run: (job: Job) => Promise<unknown>;
  readonly #turns: Turns;
  readonly #isSharing: boolean;
  readonly #subscriptions = new Map<string, Subscription>();

  constructor(session: Session, transactor: Transactor<Tx>, turns: Turns, isSharing: boolean) {
    this.#run = (job) => runHandler(transactor, session, job);
    this.#turns = turns;
    this.#isSharing = isSharing;
  }

  readonly reserve = (lane: Lane): number => {
    this.#subscriptionOf(lane);
    return this.#turns.limit * (this.#isSharing ? maxSharers : 1);
  };

  readonly transact = (job: TransactionalJob): Promise<unknown> => this.#subscriptionOf(job.lane).transact(job);

  close(): void {
    for (const { share } of this.#subscriptions.values()) this.#turns.leave(share);
  }

  #subscriptionOf(lane: Lane): Subscription {
    const subscription = this.#subscriptions.get(laneName(lane)) ?? this.#subscribe();
    this.#subscriptions.set(laneName(lane), subscription);
    return subscription;
  }

  #subscribe(): Subscription {
    const share = this.#turns.join();
    const sharing = this.#isSharing ? new Sharing(this.#run, this.#turns, share) : undefined;
    const alone = (job: TransactionalJob): Promise<unknown> =>
      this.#turns.run(
        share,
        () => this.#run({ ...job, work: ({ handle }) => job.work(handle), seqs: () => [job.seq] }),
        job.cancellation,
      );
    return { share, transact: (job) => sharing?.transact(job) ?? alone(job) };
  }
}
