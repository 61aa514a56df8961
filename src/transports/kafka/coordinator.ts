import type { Admin, joinGroupV6 } from "@platformatic/kafka";
import { assign, readClaim, readShare, writeClaim, writeShare } from "./assignment.ts";
import { type Client, type Exchange, requestTimeoutMs } from "./client.ts";
import type { Cluster } from "./cluster.ts";
import { driver } from "./driver.ts";
import { check, KafkaError, refusal } from "./errors.ts";
import type { Position } from "./partition.ts";
import type { Address } from "./settings.ts";

/** Members join again at their next heartbeat, whatever their handlers are doing, so this is only a backstop. */
const rebalanceTimeoutMs = 30_000;
const protocol = "wirepact-cooperative";

/** One member's requests to the broker that coordinates its group. */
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

  /** After a failure, since another broker may have taken over. */
  forgetAddress(): void {
    this.#address = undefined;
  }

  /** The group no longer knows this member. */
  forgetMember(): void {
    this.#memberId = "";
    this.#generation = -1;
  }

  /** Gets a member id. It waits for no other member, and shows whether the broker will have this one. */
  async enrol(): Promise<void> {
    if (this.#memberId !== "") return;
    const { errorCode, memberId } = await this.#ask(this.#joining([]));
    const error = errorCode === 0 ? undefined : refusal(errorCode, `admit a member to group "${this.#group}"`);
    if (error !== undefined && error.reason !== "MEMBER_ID_REQUIRED") throw error;
    this.#memberId = memberId ?? "";
  }

  /** Takes part in one rebalance, and resolves to this member's share. */
  async join(held: readonly number[]): Promise<number[]> {
    await this.enrol();
    const timeoutMs = rebalanceTimeoutMs + requestTimeoutMs;
    const joined = await this.#ask(this.#joining(held), timeoutMs);
    check(joined.errorCode, `let a member join group "${this.#group}"`);
    this.#generation = joined.generationId;
    const claims = joined.members.map(({ memberId, metadata }) => ({ memberId, held: readClaim(metadata as Buffer) }));
    // Only the member that leads is told of the others.
    const shares = claims.length === 0 ? [] : [...assign(claims, await this.#countPartitions())];
    const assignments = shares.map(([memberId, share]) => ({ memberId, assignment: writeShare(this.#topic, share) }));
    const synced = await this.#ask(
      (to) => driver().syncGroupV4.api.async(to, ...this.#member, null, "consumer", protocol, assignments),
      timeoutMs,
    );
    check(synced.errorCode, `share out the partitions of group "${this.#group}"`);
    return readShare(synced.assignment);
  }

  async heartbeat(): Promise<void> {
    const { errorCode } = await this.#ask((to) => driver().heartbeatV4.api.async(to, ...this.#member, null));
    check(errorCode, `take a heartbeat for group "${this.#group}"`);
  }

  /** By partition. One that the group has never committed is `undefined`, and any doubt is an error. */
  async committed(partitionIndexes: number[]): Promise<Map<number, Position | undefined>> {
    const asked = { groupId: this.#group, memberEpoch: -1, topics: [{ name: this.#topic, partitionIndexes }] };
    const { groups } = await this.#ask((to) => driver().offsetFetchV8.api.async(to, [asked], true));
    const action = `give the offsets of group "${this.#group}"`;
    check(groups[0]?.errorCode, action);
    const positions = partitionIndexes.map((index) => {
      const found = groups[0]?.topics[0]?.partitions.find(({ partitionIndex }) => partitionIndex === index);
      check(found?.errorCode, action);
      const offset = Number(found?.committedOffset);
      const spent = Number(/^attempts=(\d{1,9})$/.exec(found?.metadata ?? "")?.[1] ?? 0);
      return [index, offset < 0 ? undefined : { offset, spent }] as const;
    });
    return new Map(positions);
  }

  async commit(positions: ReadonlyMap<number, Position>): Promise<void> {
    const partitions = [...positions].map(([partitionIndex, { offset, spent }]) => ({
      partitionIndex,
      committedOffset: BigInt(offset),
      committedLeaderEpoch: -1,
      committedMetadata: spent === 0 ? "" : `attempts=${spent}`,
    }));
    const { topics } = await this.#ask((to) =>
      driver().offsetCommitV8.api.async(to, ...this.#member, null, [{ name: this.#topic, partitions }]),
    );
    for (const { errorCode } of topics[0]?.partitions ?? [{ errorCode: -1 }])
      check(errorCode, `commit the offsets of group "${this.#group}"`);
  }

  async leave(): Promise<void> {
    const members = [{ memberId: this.#memberId }];
    if (this.#memberId !== "") await this.#ask((to) => driver().leaveGroupV4.api.async(to, this.#group, members));
  }

  /** Forgets the group's offsets. The broker declines while the group has members. */
  async deleteGroup(): Promise<void> {
    await this.#ask((to) => driver().deleteGroupsV2.api.async(to, [this.#group]));
  }

  close(): void {
    this.#cluster.release(this.#client);
  }

  get #member(): [group: string, generation: number, memberId: string] {
    return [this.#group, this.#generation, this.#memberId];
  }

  #joining(held: readonly number[]): Exchange<joinGroupV6.JoinGroupResponse> {
    const { sessionTimeoutMs } = this.#cluster.settings;
    const protocols = [{ name: protocol, metadata: writeClaim(this.#topic, held) }];
    const { api } = driver().joinGroupV6;
    return (to) =>
      api.async(to, this.#group, sessionTimeoutMs, rebalanceTimeoutMs, this.#memberId, null, "consumer", protocols);
  }

  async #countPartitions(): Promise<number> {
    const layout = await this.#cluster.describe(this.#topic);
    if (layout === undefined) throw new KafkaError("unavailable", `Kafka has no topic "${this.#topic}".`);
    return layout.leaders.length;
  }

  async #ask<Response>(exchange: Exchange<Response>, timeoutMs?: number): Promise<Response> {
    const action = `serve group "${this.#group}"`;
    if (this.#address === undefined) {
      // This also turns the admin away from a broker that has hung.
      await this.#cluster.brokers();
      const options = { keyType: driver().FindCoordinatorKeyTypes.GROUP, keys: [this.#group] };
      [this.#address] = await this.#cluster.admin.ask(action, (admin) => admin.findCoordinator(options));
    }
    return this.#client.request(action, this.#address as Address, exchange, timeoutMs);
  }
}
