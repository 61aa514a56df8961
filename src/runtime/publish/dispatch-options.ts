import { messageOf, quote, WirepactError } from "../../contract/errors.ts";
import { isDate } from "../../contract/kinds.ts";
import { canonicalName, checkName } from "../../contract/names.ts";
import { wholeNumber } from "../../contract/numbers.ts";
import { checkOptions } from "../../contract/options.ts";
import { type Dispatch, priorities, type Target } from "../../transports/port/message.ts";
import type { Transport } from "../../transports/port/transport.ts";
import type { DurablePublishOptions } from "./types.ts";

export const plainDispatch: Dispatch = {
  delayMs: undefined,
  availableAt: undefined,
  priority: "normal",
  ttlMs: undefined,
  faultsTo: undefined,
  expect: [],
};

/** Checks the options of one publish, and adds them to its publisher's. */
export function dispatchOf(base: Dispatch, options: Omit<DurablePublishOptions, "id">, via: Transport): Dispatch {
  const { delayMs, availableAt, priority, ttlMs, to } = options;
  if (to !== undefined) return dispatchOf({ ...base, to: targetOf(to, via) }, { ...options, to: undefined }, via);
  if (delayMs === undefined && availableAt === undefined && priority === undefined && ttlMs === undefined) return base;
  if (via.transactions === undefined) {
    throw refusal(`${via.name} has no delayMs, availableAt, priority or ttlMs. Publish via durable() to use them.`);
  }
  if (delayMs !== undefined && availableAt !== undefined) throw refusal("Give delayMs or availableAt, not both.");
  if (availableAt !== undefined && !(isDate(availableAt) && !Number.isNaN(availableAt.getTime()))) {
    throw refusal("availableAt must be a valid Date.");
  }
  if (priority !== undefined && !priorities.includes(priority)) {
    throw refusal(`priority must be "high", "normal" or "low", but it is ${quote(priority)}.`);
  }
  const dispatch: Dispatch = {
    ...base,
    delayMs: duration("delayMs", delayMs, 0),
    availableAt: availableAt?.getTime(),
    priority: priority ?? "normal",
    ttlMs: duration("ttlMs", ttlMs, 1),
  };
  const waitMs = availableAt === undefined ? (delayMs ?? 0) : availableAt.getTime() - Date.now();
  if (ttlMs !== undefined && ttlMs <= waitMs) {
    throw refusal(`ttlMs counts from publish, so ${ttlMs} would expire before the message is due. Raise it.`);
  }
  return dispatch;
}

function targetOf(to: Target, via: Transport): Target {
  if (via.transactions === undefined)
    throw refusal(`${via.name} cannot send to one app or group. Publish via durable() to use \`to\`.`);
  if (typeof to !== "object" || to === null)
    throw refusal(`to must be { app } or { app, group }, but it is ${quote(to)}.`);
  checkOptions("publish()'s to", to, { app: true, group: true }, "invalid_argument");
  try {
    return {
      app: canonicalName("app", to.app),
      group: to.group === undefined ? undefined : checkName("group", to.group),
    };
  } catch (error) {
    throw refusal(`to must be { app } or { app, group }. ${messageOf(error)}`);
  }
}

function duration(option: string, ms: number | undefined, min: number): number | undefined {
  if (ms === undefined) return undefined;
  return wholeNumber(option, typeof ms === "number" ? Math.ceil(ms) : ms, { min, code: "invalid_argument" });
}

export function refusal(message: string): WirepactError {
  return new WirepactError("invalid_argument", message);
}
