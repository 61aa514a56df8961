import assert from "node:assert/strict";
import type { BatchRows, Follower, FollowerSearch } from "../../../durable/ports/followers.ts";
import { type InboxRow, maxClaimBytes } from "../../../durable/ports/rows.ts";
import { Cancellation } from "../../../flow/cancellation.ts";
import type { Replica, StoreScenarios } from "../replica.ts";
import { hour, ids, message, messages, paid, placed, seqs } from "../samples.ts";

const key = "k";

function followersOf(
  { view, owner }: Replica,
  heads: readonly InboxRow[],
  changes: Partial<FollowerSearch> = {},
): Promise<readonly Follower[]> {
  const search = { heads: seqs(heads), limit: 100, maxBytes: maxClaimBytes, minTtlMs: hour, ...changes };
  return view.inbox.followers(placed, owner, search);
}

function transact({ view, owner }: Replica, batch: BatchRows, work = (): void => {}): Promise<unknown> {
  const cancellation = new Cancellation();
  return view.inbox.transact({
    lane: placed,
    owner,
    seq: batch.heads[0] ?? 0,
    batch,
    timeoutMs: hour,
    cancellation,
    work,
  });
}

export const followerScenarios: StoreScenarios = {
  async "a head's followers come in order, within the bounds, and only to its owner"(shop, open) {
    const twin = await (await open()).join(placed);
    await shop.join(placed);
    await shop.receive([...messages("abcd", { key }), ...messages("xy", { key: "other" }), message("z")]);
    const heads = await shop.claim();
    assert.equal(ids(await followersOf(shop, heads)), "bcdy");
    assert.equal(ids(await followersOf(shop, heads, { limit: 2 })), "bc");
    assert.equal(ids(await followersOf(shop, heads, { maxBytes: 1 })), "b");
    assert.equal(ids(await followersOf(twin, heads)), "");
  },
  async "followers end before a row of another event, or one that expires soon"(shop) {
    await shop.join(placed, paid);
    await shop.receive([...messages("ab", { key }), message("c", { key, event: "paid" }), message("d", { key })]);
    await shop.receive([...messages("wx", { key: "other" }), ...messages("yz", { key: "other", ttlMs: hour / 2 })]);
    assert.equal(ids(await followersOf(shop, await shop.claim())), "bx");
  },
  async "followers are deleted with their handled head, and the next row takes the lead"(shop) {
    await shop.join(placed);
    await shop.receive(messages("abcde", { key }));
    const head = await shop.claimOne();
    const followers = seqs(await followersOf(shop, [head], { limit: 2 }));
    await shop.exchange([{ kind: "handled", seq: head.seq, followers }]);
    assert.equal(await shop.drain(), "de");
  },
  async "a crash returns only the head, and its old owner can settle no follower"(shop, open) {
    const twin = await (await open()).join(placed);
    await shop.join(placed);
    await shop.receive(messages("abc", { key }));
    const head = await shop.claimOne();
    const followers = seqs(await followersOf(shop, [head]));
    await shop.lapse(twin);
    await shop.exchange([{ kind: "handled", seq: head.seq, followers }]);
    await assert.rejects(transact(shop, { heads: [head.seq], followers }), { code: "conflict" });
    assert.equal(await twin.drain(), "abc");
  },
  async "a transaction settles all of a batch's rows, or none"(shop) {
    await shop.join(placed);
    await shop.receive([...messages("abcd", { key }), message("x")]);
    const claim = { limit: 10, suspects: false, isForTransact: true };
    const { rows } = await shop.view.inbox.exchange(placed, shop.owner, [], claim);
    const batch = { heads: seqs(rows), followers: seqs(await followersOf(shop, rows, { limit: 2 })) };
    await assert.rejects(transact(shop, batch, () => assert.fail("No.")));
    assert.equal(ids(await followersOf(shop, rows)), "bcd");
    await transact(shop, batch);
    assert.deepEqual([await shop.drain(), await shop.places("x")], ["d", []]);
  },
};
