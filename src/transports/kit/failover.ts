import { WirepactError } from "../../contract/errors.ts";
import { brand } from "../../contract/kinds.ts";
import type { Logger } from "../../flow/logger.ts";
import { addresseeOf, type Finder, type FindOptions, type Party, type Patience } from "../port/discovery.ts";

/** Proof that an instance has not run a request and never will, so that another may. */
export class NotRun {
  readonly reason: string;

  constructor(reason: string) {
    this.reason = reason;
  }
}

export const isNotRun = brand("NotRun", NotRun);

/** Bounds the time that a request with no deadline spends on dead addresses. */
const maxTries = 8;

/** A client's view of one app: takes each request to the first of its instances that does not turn it away. */
export class Failover {
  readonly finder: Finder;
  readonly addressee: string;
  readonly #app: string;
  readonly #needsTls: boolean;
  #isClosed = false;

  constructor(target: FindOptions, protocol: Party["protocol"], needsTls: boolean, logger: Logger) {
    this.finder = target.discovery.finder({ app: target.app, protocol, logger });
    this.addressee = addresseeOf(target);
    this.#app = target.app;
    this.#needsTls = needsTls;
  }

  /** `attempt` throws to end the search. It rejects with `unavailable` if no instance takes the request. */
  async run<T>(patience: Patience, attempt: (origin: string) => Promise<T | NotRun>): Promise<T> {
    const tried: string[] = [];
    const reasons: string[] = [];
    while (tried.length < maxTries) {
      const origin = (await this.finder.origins(patience)).find((candidate) => !tried.includes(candidate));
      if (this.#isClosed) throw new WirepactError("not_running", "The app stopped before the request was sent.");
      if (origin === undefined) break;
      const result = this.accepts(origin)
        ? await attempt(origin)
        : new NotRun("it is not https, and the client has tls");
      if (!isNotRun(result)) return result;
      this.finder.failed(origin);
      tried.push(origin);
      reasons.push(`${origin} (${result.reason})`);
    }
    const why =
      tried.length === 0
        ? this.finder.explainAbsence()
        : `No instance of app "${this.#app}" took the request: ${reasons.join(", ")}.`;
    throw new WirepactError("unavailable", `The request was not run. ${why}`);
  }

  /** What a registry lists cannot make a client that has `tls` send in the clear. */
  accepts(origin: string): boolean {
    return !this.#needsTls || origin.startsWith("https:");
  }

  close(): Promise<void> {
    this.#isClosed = true;
    return this.finder.close();
  }
}
