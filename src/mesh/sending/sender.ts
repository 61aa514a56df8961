import type { RemoteMessage, SendResult } from "../../durable/ports/remote.ts";
import type { Logger } from "../../flow/logger.ts";
import type { HttpClient } from "../../http/client.ts";
import type { Membership } from "../joining/membership.ts";
import type { Tokens } from "../token.ts";
import { type Attempt, attempt, type Route, type Setback } from "./attempt.ts";
import { Resolver } from "./resolver.ts";

/** After this long, a send makes no further request. */
const sendTimeoutMs = 30_000;
/** This many sends in a row that end in a hang-up are not a crash. */
const suspiciousHangUps = 3;

/** Gets a batch to any one instance of its destination. */
export class Sender {
  readonly #tokens: Tokens;
  readonly #logger: Logger;
  readonly #resolver: Resolver;
  readonly #client: HttpClient;
  /** The destinations warned about, each with the endpoint whose success ends the matter. */
  readonly #warned = new Map<string, string>();
  readonly #hangUps = new Map<string, number>();

  constructor({ session, host }: Membership, tokens: Tokens, client: HttpClient) {
    this.#tokens = tokens;
    this.#logger = host.logger;
    this.#resolver = new Resolver({ session, protocol: "mesh", memory: host });
    this.#client = client;
  }

  async send(destination: string, messages: readonly RemoteMessage[], signal: AbortSignal): Promise<SendResult> {
    const giveUpAt = performance.now() + sendTimeoutMs;
    const tried = new Set<string>();
    const hangUps = (this.#hangUps.get(destination) ?? 0) + 1;
    this.#hangUps.delete(destination);
    let worst: Setback | undefined;
    while (performance.now() < giveUpAt && !signal.aborted) {
      const urls = await this.#resolver.resolve(destination, signal);
      const url = urls.find((candidate) => !tried.has(candidate));
      if (url === undefined) break;
      tried.add(url);
      const route = { client: this.#client, tokens: this.#tokens, destination, url, signal };
      const result = await sendInParts(route, messages, giveUpAt);
      if (result.kind === "answered") {
        const culprit = this.#warned.get(destination);
        if (culprit !== undefined && (culprit === url || !urls.includes(culprit))) this.#warned.delete(destination);
        return result;
      }
      this.#resolver.failed(destination, url);
      if (result.needsOperator || (result.isHangUp && hangUps >= suspiciousHangUps)) this.#warnOnce(route, result);
      if (worst === undefined || gravityOf(result) > gravityOf(worst)) worst = result;
    }
    if (worst?.isHangUp) this.#hangUps.set(destination, hangUps);
    if (worst !== undefined) return { kind: worst.kind, reason: worst.reason };
    const reason = signal.aborted ? "The send was cancelled." : this.#resolver.explainAbsence(destination);
    return { kind: "held", reason };
  }

  close(): Promise<void> {
    return this.#resolver.close();
  }

  #warnOnce({ destination, url }: Route, { reason }: Setback): void {
    if (this.#warned.has(destination)) return;
    this.#warned.set(destination, url);
    this.#logger.warn({ destination }, `The mesh cannot deliver to app "${destination}": ${reason}`);
  }
}

/** One endpoint that may have the batch makes the whole send unknown. */
function gravityOf({ kind, needsOperator }: Setback): number {
  return (kind === "unknown" ? 2 : 0) + (needsOperator ? 1 : 0);
}

/** Halves a batch that is too large for its destination, in order, down to the messages that are too large alone. */
async function sendInParts(
  route: Route,
  messages: readonly RemoteMessage[],
  giveUpAt: number,
): Promise<Exclude<Attempt, { kind: "too-large" }>> {
  const whole = await attempt(route, messages);
  if (whole.kind === "answered") return whole;
  const isLate = performance.now() > giveUpAt;
  if (whole.kind === "too-large") {
    if (messages.length === 1) return { kind: "answered", receipt: [whole.reason] };
    if (isLate) return { kind: "held", reason: whole.reason, needsOperator: true };
  } else if (!whole.isOverLimit || messages.length === 1 || isLate) return whole;
  const middle = messages.length >> 1;
  const first = await sendInParts(route, messages.slice(0, middle), giveUpAt);
  if (first.kind !== "answered") return whole.kind === "unknown" ? { ...first, kind: "unknown" } : first;
  const second = await sendInParts(route, messages.slice(middle), giveUpAt);
  // The first half is stored, so it is no longer true that nothing is.
  if (second.kind !== "answered") return { ...second, kind: "unknown" };
  return { kind: "answered", receipt: [...first.receipt, ...second.receipt] };
}
