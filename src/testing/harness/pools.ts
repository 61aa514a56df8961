import type { Running } from "../../transports/kit/running.ts";
import type { Consumer } from "../../transports/port/consumer.ts";
import type { Dispatch } from "../../transports/port/message.ts";

export interface Participant {
  readonly app: string;
  readonly consumer: Consumer;
  readonly running: Running;
}

/** The consumers that compete for one copy of each message. */
export interface Pool {
  /** Tells it from any other pool that has no name. */
  readonly id: number;
  readonly app: string;
  readonly name: string | undefined;
  readonly group: string | undefined;
  readonly members: Participant[];
}

/** Who subscribes to each channel. */
export class Pools {
  readonly #byChannel = new Map<string, Pool[]>();
  #made = 0;

  of(channel: string, to?: Dispatch["to"]): Pool[] {
    const isTarget = ({ app, name }: Pool): boolean =>
      to === undefined || (to.app === app && (to.group === undefined || name === `${app}.${to.group}`));
    return (this.#byChannel.get(channel) ?? []).filter(isTarget);
  }

  hasGroup(group: string): boolean {
    return [...this.#byChannel.values()].flat().some((pool) => pool.group === group);
  }

  join(member: Participant): Pool {
    const { channel, pool: name, group } = member.consumer;
    const pools = this.of(channel);
    const known = pools.find((pool) => name !== undefined && pool.name === name);
    const pool = known ?? { id: ++this.#made, app: member.app, name, group, members: [] };
    if (known === undefined) this.#byChannel.set(channel, [...pools, pool]);
    pool.members.push(member);
    return pool;
  }

  /** Returns whether the pool goes on. A durable group collects messages even without members. */
  leave(member: Participant, pool: Pool, isDurable: boolean): boolean {
    const { channel, purpose } = member.consumer;
    pool.members.splice(pool.members.indexOf(member), 1);
    if (pool.members.length > 0 || (isDurable && purpose === "event" && pool.name !== undefined)) return true;
    this.#byChannel.set(
      channel,
      this.of(channel).filter((other) => other !== pool),
    );
    return false;
  }
}
