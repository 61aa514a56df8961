import { rerouteBatch } from "../../outbox/rerouter.ts";
import type { Announcing, Rerouting, Routes } from "../../ports/store.ts";
import { groupIs, subscriptionColumns } from "../copies.ts";
import { toOwed, toSubscription } from "../results.ts";
import type { Session } from "./connection/session.ts";

const subscriptionsSql = `SELECT event, bool_or(is_active), ${subscriptionColumns("is_active")} FROM wirepact.lanes
  WHERE app = $1 AND NOT ${groupIs.private("grp")} GROUP BY event ORDER BY event`;
const owedSql = "SELECT destination, event, is_active, revision, copies_since FROM wirepact.owed WHERE app = $1";
const vouchSql = "UPDATE wirepact.instances SET informed_until = wirepact.now_ms() + $3 WHERE app = $1 AND owner = $2";
const announcedSql = "UPDATE wirepact.reaches SET announced = $2 WHERE app = $1 AND announced < $2";
const endpointsSql = "SELECT endpoints FROM wirepact.destinations WHERE app = $1 AND destination = $2";
const setEndpointsSql = `INSERT INTO wirepact.destinations (app, destination, endpoints) VALUES ($1, $2, $3)
  ON CONFLICT (app, destination) DO UPDATE SET endpoints = excluded.endpoints`;

export function routesOf(session: Session): Routes {
  return {
    setReach: (reach) => session.perform("set_reach", [reach.destinations, reach.hasRegistry]),

    retireReach: async () => (await session.call("retire_reach", []))[0] === "t",

    vouch: async (owner, forMs) => void (await session.query(vouchSql, [owner, forMs])),

    announcing: async () => (await session.rows("announcing"))[0]?.[0] as Announcing,

    setAnnounced: async (revision) => void (await session.query(announcedSql, [revision])),

    async reroute(): Promise<Rerouting> {
      const [hasMore, groups] = await session.call("reroute", [rerouteBatch.count, rerouteBatch.bytes]);
      return { hasMore: hasMore === "t", groups: JSON.parse(groups as string) };
    },

    isRerouting: async () => (await session.rows("is_rerouting"))[0]?.[0] === "t",

    record: (lanes) => session.perform("record_lanes", [JSON.stringify(lanes)]),

    learn: (owed) => session.perform("learn", [JSON.stringify(owed)]),

    subscriptions: async () => (await session.query(subscriptionsSql)).map(toSubscription),

    outbid: (event, revision) => session.perform("outbid", [event, revision]),

    owed: async () => (await session.query(owedSql)).map(toOwed),

    retireGroup: async (group, event) =>
      (await session.call("retire_group", [group, event]))[0] as "retired" | "unknown" | "in-use",

    retireDestination: async (destination) => (await session.call("retire_destination", [destination]))[0] === "t",

    endpoints: async (destination) => JSON.parse((await session.query(endpointsSql, [destination]))[0]?.[0] ?? "[]"),

    async setEndpoints(destination, endpoints): Promise<void> {
      await session.query(setEndpointsSql, [destination, JSON.stringify(endpoints)]);
    },
  };
}
