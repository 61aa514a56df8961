import { messageOf } from "../../../contract/errors.ts";
import type { Intake } from "../../../transports/port/intake.ts";
import type { Message } from "../../../transports/port/message.ts";
import type { Pipeline } from "../../pipeline.ts";
import type { Receipt, RemoteHost } from "../../ports/remote.ts";
import { letterOf } from "./set-aside.ts";
import { type Arrival, channelOfApp, fromBroker } from "./wire.ts";

/** The channels come from the store, so a replica takes what any group of its app wants, and unbinds only the retired. */
export async function intakeOf(host: RemoteHost, pipeline: Pipeline): Promise<Intake> {
  const subscriptions = await host.subscriptions();
  const events = (areActive: boolean): string[] =>
    subscriptions.flatMap(({ event, isActive }) => (isActive === areActive ? [event] : [])).sort();
  return {
    pool: `wirepact.inbox.${host.app}`,
    channels: [channelOfApp(host.app), ...events(true)],
    retired: events(false),
    take: async (messages) => setAside(pipeline, messages, await take(host, messages)),
  };
}

/** Order holds within an origin, so each origin's messages can share a commit however they were interleaved. */
async function take(host: RemoteHost, messages: readonly Message[]): Promise<Receipt> {
  const receipt: (string | undefined)[] = messages.map(() => undefined);
  const origins = new Map<string, { readonly arrivals: Arrival[]; readonly positions: number[] }>();
  messages.forEach((message, position) => {
    try {
      const arrival = fromBroker(host.app, message);
      if (arrival === undefined) return;
      const share = origins.get(arrival.origin) ?? { arrivals: [], positions: [] };
      origins.set(arrival.origin, share);
      share.arrivals.push(arrival);
      share.positions.push(position);
    } catch (error) {
      receipt[position] = messageOf(error);
    }
  });
  for (const [origin, { arrivals, positions }] of origins) {
    const answers = await host.receive(origin, arrivals);
    for (const [index, position] of positions.entries()) receipt[position] = answers[index];
  }
  return receipt;
}

/** Makes dead letters of the rejected. The receipt that it gives leaves to the broker only those that did not fit whole. */
async function setAside(pipeline: Pipeline, messages: readonly Message[], receipt: Receipt): Promise<Receipt> {
  const letters = receipt.map((why, index) =>
    why === undefined ? why : letterOf(pipeline, messages[index] as Message, why),
  );
  const made = letters.filter((letter) => letter !== undefined);
  if (made[0] === undefined) return receipt;
  await pipeline.store.holds.setAside(made);
  pipeline.logger.error(
    { count: made.length, event: made[0].message.event, reason: made[0].reason },
    "Messages from the broker could not be accepted, and became dead letters. Mend the cause, then replay or discard them.",
  );
  return letters.map((letter, index) => (letter?.isWhole ? undefined : receipt[index]));
}
