import type { Admin, Connection, joinGroupV6 } from "@platformatic/kafka";
import { type Client, type Exchange, requestTimeoutMs, responseIn } from "../client.ts";
import type { Cluster, Layout } from "../cluster.ts";
import { driver } from "../driver.ts";
import { check, reasonOf } from "../errors.ts";
import type { Address } from "../settings.ts";
import { assign, readClaim, readShare, writeClaim, writeShare } from "./assignment.ts";
import type { Position } from "./partition.ts";

/** Members join again at their next heartbeat, whatever their handlers are doing, so this is only a backstop. */
const rebalanceTimeoutMs = 30_000;
const joinTimeoutMs = rebalanceTimeoutMs + requestTimeoutMs;
const protocol = "wirepact-cooperative";

/**
 * One member's requests to the broker that coordinates its group. The driver's `Consumer` never looks for a new
 * coordinator, and neither writes nor reads the note beside an offset, which holds its attempts.
 */
export class Coordinator {
  readonly #cluster: Cluster;
  readonly #client: Client<Admin>;
  readonly #group: string;
  readonly #topic: string;
  #address: Address | undefined;
  #memberId = "";
  #generation = -1;

  constructor(cluster: Cluster, group: string, topic: string) {
    this.#cluster = cluster;
    this.#client = cluster.open((options) => new (driver().Admin)(options));
    this.#group = group;
    this.#topic = topic;
  }

  /** Gets a member id. It waits for no other member, and shows whether the broker will have this one. */
  async enrol(): Promise<void> {
    this.#memberId ||= await this.#ask("admit a member to", async (to) => {
      const { errorCode, memberId } = await this.#join(to, []).catch(responseIn<joinGroupV6.JoinGroupResponse>);
      if (!memberId) check(errorCode, `admit a member to group "${this.#group}"`);
      return memberId ?? "";
    });
  }

  /** Takes part in one rebalance, and resolves to this member's share. */
  async join(held: readonly number[], layoutOf: () => Promise<Layout>): Promise<number[]> {
    await this.enrol();
    const joined = await this.#ask("let a member join", (to) => this.#join(to, held), joinTimeoutMs);
    this.#generation = joined.generationId;
    const claims = joined.members.map(({ memberId, metadata }) => ({ memberId, held: readClaim(metadata as Buffer) }));
    // Only the member that leads is told of the others.
    const shares = claims.length === 0 ? [] : [...assign(claims, (await layoutOf()).leaders.length)];
    const assignments = shares.map(([memberId, share]) => ({ memberId, assignment: writeShare(this.#topic, share) }));
    const sync = (to: Connection) =>
      driver().syncGroupV4.api.async(to, ...this.#member, null, "consumer", protocol, assignments);
    return readShare((await this.#ask("share out the partitions of", sync, joinTimeoutMs)).assignment);
  }

  async heartbeat(): Promise<void> {
    await this.#ask("take a heartbeat for", (to) => driver().heartbeatV4.api.async(to, ...this.#member, null));
  }

  /** Those of the partitions that the group has committed. */
  async committed(partitionIndexes: number[]): Promise<Map<number, Position>> {
    const asked = [{ groupId: this.#group, memberEpoch: -1, topics: [{ name: this.#topic, partitionIndexes }] }];
    const answer = await this.#ask("give the offsets of", (to) => driver().offsetFetchV8.api.async(to, asked, true));
    const positions = new Map<number, Position>();
    for (const { partitionIndex, committedOffset, metadata } of answer.groups[0]?.topics[0]?.partitions ?? []) {
      const spent = Number(/^attempts=(\d{1,9})$/.exec(metadata ?? "")?.[1] ?? 0);
      if (committedOffset >= 0) positions.set(partitionIndex, { offset: Number(committedOffset), spent });
    }
    return positions;
  }

  async commit(positions: readonly (readonly [index: number, Position])[]): Promise<void> {
    const partitions = positions.map(([partitionIndex, { offset, spent }]) => ({
      partitionIndex,
      committedOffset: BigInt(offset),
      committedLeaderEpoch: -1,
      committedMetadata: spent === 0 ? "" : `attempts=${spent}`,
    }));
    await this.#ask("commit the offsets of", (to) =>
      driver().offsetCommitV8.api.async(to, ...this.#member, null, [{ name: this.#topic, partitions }]),
    );
  }

  /** A refusal means that the member has gone already. */
  async leave(): Promise<void> {
    const members = [{ memberId: this.#memberId }];
    if (this.#memberId === "") return;
    await this.#ask("release", (to) => driver().leaveGroupV4.api.async(to, this.#group, members).catch(responseIn));
  }

  /** Forgets the group's offsets. The broker declines while the group has members. */
  async deleteGroup(): Promise<void> {
    await this.#ask("delete", (to) => driver().deleteGroupsV2.api.async(to, [this.#group]).catch(responseIn));
  }

  close(): void {
    this.#client.close();
  }

  get #member(): [group: string, generation: number, memberId: string] {
    return [this.#group, this.#generation, this.#memberId];
  }

  #join(to: Connection, held: readonly number[]): Promise<joinGroupV6.JoinGroupResponse> {
    const { sessionTimeoutMs } = this.#cluster.settings;
    const protocols = [{ name: protocol, metadata: writeClaim(this.#topic, held) }];
    const { api } = driver().joinGroupV6;
    return api.async(
      to,
      this.#group,
      sessionTimeoutMs,
      rebalanceTimeoutMs,
      this.#memberId,
      null,
      "consumer",
      protocols,
    );
  }

  async #ask<Response>(verb: string, exchange: Exchange<Response>, timeoutMs?: number): Promise<Response> {
    const action = `${verb} group "${this.#group}"`;
    if (this.#address === undefined) {
      // This also turns the admin away from a broker that has hung.
      await this.#cluster.brokers();
      const options = { keyType: driver().FindCoordinatorKeyTypes.GROUP, keys: [this.#group] };
      [this.#address] = await this.#cluster.admin.ask(action, (admin) => admin.findCoordinator(options));
    }
    try {
      return await this.#client.request(action, this.#address as Address, exchange, timeoutMs);
    } catch (error) {
      if (reasonOf(error) === "UNKNOWN_MEMBER_ID") this.#memberId = "";
      // Another broker may have taken over.
      else if (reasonOf(error) !== "REBALANCE_IN_PROGRESS") this.#address = undefined;
      throw error;
    }
  }
}
