import { quote } from "../../contract/errors.ts";
import { checkOptions } from "../../contract/options.ts";
import { type Dispatch, isPartitionKey, limits } from "../../transports/port/message.ts";
import type { Transport } from "../../transports/port/transport.ts";
import type { Host } from "../app/host.ts";
import { currentScope } from "../handler/scope.ts";
import { outsideTransaction } from "../handler/transaction-scope.ts";
import { refusal } from "./dispatch-options.ts";
import type { AnyPublishOptions, CancelOptions } from "./types.ts";

/** Checks `slot` and `ifPending`, and names each message's slot. */
export function withSlots(
  dispatch: Dispatch,
  { slot, ifPending }: AnyPublishOptions,
  list: readonly unknown[],
  via: Transport,
): Dispatch {
  if (slot === undefined) {
    if (ifPending === undefined) return dispatch;
    throw refusal("ifPending says what to do when a slot is taken, but no slot is given. Add one, or remove it.");
  }
  demandSlots(via);
  if (dispatch.delayMs === undefined && dispatch.availableAt === undefined) {
    throw refusal("A slot holds a message only until it is due, so it needs a delay. Give delayMs or availableAt.");
  }
  if (ifPending !== undefined && ifPending !== "replace" && ifPending !== "keep") {
    throw refusal(`ifPending must be "replace" or "keep", but it is ${quote(ifPending)}.`);
  }
  if (typeof slot !== "function" && list.length > 1) {
    throw refusal("Several messages cannot share one slot. Pass slot as (data, index) => slot.");
  }
  const names = Array.from(list, (data, index) => checkSlot(typeof slot === "function" ? slot(data, index) : slot));
  return { ...dispatch, slots: { names, ifPending: ifPending ?? "replace" } };
}

/** A publisher's `cancel` and `cancelIn`, which treat transactions as `publish` and `publishIn` do. */
export class Canceller {
  readonly #host: Host;
  readonly #event: string;
  readonly #via: Transport;

  constructor(host: Host, event: string, via: Transport) {
    this.#host = host;
    this.#event = event;
    this.#via = via;
  }

  cancel(slot: unknown, options: CancelOptions = {}): Promise<boolean> {
    const { transaction } = currentScope();
    const check = (): void => checkOptions("cancel()", options, { standalone: "boolean" }, "invalid_argument");
    const standalone = options?.standalone;
    if (transaction?.tx !== undefined && transaction.transactions === this.#via.transactions && standalone !== true) {
      check();
      return Promise.resolve(this.cancelIn(transaction.tx, slot));
    }
    return outsideTransaction("cancel()", standalone, async () => {
      check();
      demandSlots(this.#via);
      return (await this.#host.linkTo(this.#via).cancel?.(this.#event, checkSlot(slot))) ?? false;
    });
  }

  cancelIn(tx: unknown, slot: unknown): boolean | Promise<boolean> {
    demandSlots(this.#via);
    const cancel = (): boolean | Promise<boolean> =>
      this.#host.linkTo(this.#via).cancelIn?.(tx, this.#event, checkSlot(slot)) ?? false;
    return this.#via.transactions?.isSync ? cancel() : new Promise((resolve) => resolve(cancel()));
  }
}

function demandSlots({ name, transactions }: Transport): void {
  if (transactions === undefined) throw refusal(`${name} has no slots. Publish via durable() to use them.`);
}

function checkSlot(slot: unknown): string {
  if (isPartitionKey(slot) && slot !== "") return slot;
  throw refusal(
    `The slot ${quote(slot)} is not usable. Give a string of 1 to ${limits.keyLength} characters, well formed and without NUL.`,
  );
}
