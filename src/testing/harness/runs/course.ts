import { json } from "../../../codec/json.ts";
import { quote, WirepactError } from "../../../contract/errors.ts";
import { bufferOf } from "../../../flow/bytes.ts";
import type { Ending, Replaying } from "../../../transports/port/runs.ts";

/** Something that the function did: it began a step, or it ended. */
interface Move {
  /** Equal for the same move. */
  readonly identity: string;
  readonly text: string;
  readonly step?: string;
}

const maxShownLength = 200;
/** Enough for a clock reading in a loop to show, without slowing a long run. */
const spacedPasses = 10;

/** What one version of a workflow's function has done in a run. Given the same outcomes, each pass must do the same. */
export class Course {
  readonly #moves: Move[] = [];
  #passes = 0;

  /** Whether the next pass should wait until `Date.now()` has changed. */
  get wantsNewTime(): boolean {
    return this.#passes <= spacedPasses || this.#moves.at(-1)?.step === undefined;
  }

  pass(): Replaying {
    this.#passes++;
    let index = 0;
    const make = (move: Move): void => {
      const earlier = this.#moves[index] ?? move;
      if (earlier.identity !== move.identity) throw difference(this.#moves[index - 1], earlier, move);
      this.#moves[index++] = move;
    };
    return {
      asked: (step, kind) => make({ step, identity: `${kind} ${step}`, text: `called run.${kind}(${quote(step)})` }),
      ended: (ending) => make(lastMove(ending)),
    };
  }
}

function lastMove({ state, result, error }: Pick<Ending, "state" | "result" | "error">): Move {
  if (state !== "done") return { identity: "threw", text: `threw ${quote(error?.message)}` };
  if (result === undefined) return { identity: "returned", text: "returned nothing" };
  const bytes = bufferOf(result.body);
  const shown = result.contentType === json.contentType ? bytes.toString().slice(0, maxShownLength) : undefined;
  return { identity: `returned ${bytes.toString("base64")}`, text: `returned ${shown ?? `${bytes.length} bytes`}` };
}

function difference(before: Move | undefined, earlier: Move, now: Move): WirepactError {
  const where = before === undefined ? "At its start" : `After step ${quote(before.step)}`;
  return new WirepactError(
    "invalid_argument",
    `${where}, the workflow ${earlier.text}, but in a replay it ${now.text}. Code outside steps runs again after a wait ` +
      "or a crash. Move each effect, counter, clock reading and random value into run.step(), and use what that returns.",
  );
}
