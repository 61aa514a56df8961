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

/** Enough messages for a store to keep them as one bundle. Each is its own key. */
const run = "abcdefghijklmnopqrst";

const sortedIds = (rows: readonly InboxRow[]): string =>
  rows
    .map(({ id }) => id)
    .sort()
    .join("");

/** Claims the run. A, B and C wait behind a, b and c. */
async function claimRun(shop: Replica, isForTransact = true): Promise<readonly InboxRow[]> {
  await shop.receive([...`${run}ABC`].map((id) => message(id, { key: id.toLowerCase() })));
  const claim = { limit: 100, suspects: false, isForTransact, batches: { size: 500, isolation: undefined } };
  const { rows } = await shop.view.inbox.exchange(placed, shop.owner, [], claim);
  assert.equal(ids(rows), run);
  return rows;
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
  async "batches settle parts of a long run, and a crash brings back only the rest"(shop, open) {
    const twin = await (await open()).join(placed);
    await shop.join(placed);
    const heads = await claimRun(shop);
    const [a, b, c, d] = heads as [InboxRow, InboxRow, InboxRow, InboxRow];
    const followers = await followersOf(shop, [b, a]);
    assert.equal(ids(followers), "BA");
    await transact(shop, { heads: [a.seq], followers: seqs(followers.slice(1)) });
    await assert.rejects(transact(shop, { heads: [a.seq, b.seq], followers: [] }), { code: "conflict" });
    await assert.rejects(transact(twin, { heads: [b.seq], followers: [] }), { code: "conflict" });
    await transact(shop, { heads: [b.seq], followers: [] });
    await shop.exchange([]);
    assert.equal(await twin.drain(), "B");

    // No exchange of the owner's follows this one, so the key is freed by whoever takes the rest back.
    await transact(shop, { heads: [c.seq], followers: [] });
    await shop.lapse(twin);
    await assert.rejects(transact(shop, { heads: [d.seq], followers: [] }), { code: "conflict" });
    const left = await twin.claim();
    assert.equal(sortedIds(left), `C${run.slice(3)}`);
    assert.equal(left.filter(({ isUnknown }) => isUnknown).length, 0);
  },
  async "a batch from a long run commits though other messages arrive while it runs"(shop) {
    await shop.join(placed);
    const heads = await claimRun(shop);
    await transact(shop, { heads: seqs(heads.slice(0, 1)), followers: [] });
    await shop.receive([message("Z", { key: "b", priority: 0 })]);
    await transact(shop, { heads: seqs(heads.slice(1)), followers: [] });
    assert.equal((await shop.drain()).replace(/[AC]/g, ""), "BZ");
    assert.equal((await shop.view.reports.status()).groups[0]?.waiting, 0);
  },
  async "a long run that is handled in parts frees each key with its own message"(shop) {
    await shop.join(placed);
    const [a, b, c] = (await claimRun(shop, false)) as [InboxRow, InboxRow, InboxRow];
    assert.equal(ids((await shop.exchange([{ kind: "handled", seq: b.seq }], 100)).rows), "B");
    await shop.receive([...run].map((id) => message(id + id, { key: id === "t" ? "free" : id })));
    assert.equal(ids(await shop.claim()), "tt");
    const settlements = [
      { kind: "handled", seq: a.seq },
      { kind: "released", seq: c.seq },
    ] as const;
    assert.equal(sortedIds((await shop.exchange(settlements, 100)).rows), "Ac");
  },
};
