import type { Groups } from "../../../ports/groups.ts";
import { longAnswerMs } from "../connection/connections.ts";
import type { Session } from "../connection/session.ts";
import { isStorable } from "../dead-letters.ts";
import { numberOf } from "../packing.ts";

export function groupsOf(session: Session): Groups {
  return {
    setPaused: async (group, isPaused) =>
      (await session.call("set_paused", [group, isPaused]))[0] as "changed" | "unchanged" | "unknown",

    async retryNow(filter, after): ReturnType<Groups["retryNow"]> {
      if (!Object.values(filter).every((text = "") => isStorable(text))) return { count: 0, last: undefined };
      const [count, last] = await session.call("retry_now", [JSON.stringify(filter), after]);
      return { count: Number(count), last: numberOf(last) };
    },

    move: async (group, event, to) =>
      JSON.parse((await session.call("move_group", [group, event, to], { ms: longAnswerMs }))[0] as string),
  };
}
