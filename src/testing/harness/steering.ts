import { quote, WirepactError } from "../../contract/errors.ts";
import type { Operator } from "../../durable/operator/operator.ts";
import { checkGroup, checkRetryFilter } from "../../durable/operator/steering.ts";
import type { GivenUp, HarnessDeadLetters } from "./dead-letters.ts";
import type { Exchange } from "./exchange.ts";

/** As on `durable`, but for the groups of every app on the harness. */
export type Steering = Pick<Operator, "pause" | "resume" | "retryNow"> & {
  /** Gives dead letters, by default all, back to the groups that gave up. Resolves to how many were found. */
  replayDeadLetters(letters?: readonly GivenUp[]): Promise<number>;
};

export function steeringOf(exchange: Exchange, deadLetters: HarnessDeadLetters): Steering {
  function known(what: string, group: string): string {
    checkGroup(what, group);
    if (exchange.hasGroup(group)) return group;
    throw new WirepactError(
      "not_found",
      `This harness has no group ${quote(group)}. Start the app that subscribes with it.`,
    );
  }
  return {
    pause: async (group) => exchange.setPaused(known("pause()", group), true),
    resume: async (group) => exchange.setPaused(known("resume()", group), false),
    replayDeadLetters: async (letters = deadLetters.list()) => deadLetters.replay(letters),
    async retryNow(filter = {}): Promise<number> {
      checkRetryFilter(filter);
      if (filter.group !== undefined) known("retryNow()", filter.group);
      return exchange.retryNow(filter);
    },
  };
}
