import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Crowding } from "../../src/durable/inbox/claiming/crowding.ts";

beforeEach(() => void vi.useFakeTimers({ toFake: ["performance"] }));
afterEach(() => void vi.useRealTimers());

const roomOf = (crowding, held) => crowding.roomBeside({ seqs: Array(held).fill(0) });

function briskLane(batchSize, blocked) {
  const crowding = new Crowding(batchSize);
  crowding.noteClaim(100 - blocked, blocked);
  crowding.noteEnd();
  return crowding;
}

test("a brisk lane whose keys collide holds two batches, or 1,000 messages if that is more", () => {
  expect([400, 1000, 1200].map((held) => roomOf(briskLane(100, 11), held))).toEqual([600, 0, 0]);
  expect(roomOf(briskLane(800, 11), 400)).toBe(1200);
});

test("a lane is not held back if it holds nothing, or its keys seldom collide", () => {
  expect([roomOf(briskLane(100, 11), 0), roomOf(briskLane(100, 10), 1000)]).toEqual([Infinity, Infinity]);
});

test("a lane is let go when its batches are slow, and when its keys stop colliding", () => {
  const crowding = briskLane(100, 50);
  vi.advanceTimersByTime(50);
  expect(roomOf(crowding, 1000)).toBe(Infinity);
  crowding.noteEnd();
  expect(roomOf(crowding, 1000)).toBe(0);
  vi.advanceTimersByTime(950);
  crowding.noteEnd();
  expect(roomOf(crowding, 1000)).toBe(Infinity);
});
