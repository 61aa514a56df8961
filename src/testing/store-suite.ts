import type { AppStore } from "../durable/ports/store.ts";
import { stderrLogger } from "../flow/logger.ts";
import { type Scenario, scenariosOf } from "./scenario.ts";
import { deadLetterScenarios } from "./store/dead-letters.ts";
import { deliveryScenarios } from "./store/deliveries.ts";
import { holdScenarios } from "./store/holds.ts";
import { inboxScenarios } from "./store/inbox.ts";
import { copyScenarios } from "./store/jobs/copies.ts";
import { followerScenarios } from "./store/jobs/followers.ts";
import { groupScenarios } from "./store/jobs/groups.ts";
import { limitScenarios } from "./store/jobs/limits.ts";
import { runScenarios } from "./store/jobs/runs.ts";
import { scheduleScenarios } from "./store/jobs/schedules.ts";
import { slotScenarios } from "./store/jobs/slots.ts";
import { targetScenarios } from "./store/jobs/targets.ts";
import { versionScenarios } from "./store/jobs/versions.ts";
import { workflowScenarios } from "./store/jobs/workflows.ts";
import { outboxScenarios } from "./store/outbox.ts";
import { Replica, type StoreFixture, type StoreScenarios } from "./store/replica.ts";
import { reportScenarios } from "./store/reports.ts";
import { reroutingScenarios } from "./store/rerouting.ts";
import { routeScenarios } from "./store/routes.ts";
import { plainReach } from "./store/samples.ts";

const roles = {
  outbox: outboxScenarios,
  slots: slotScenarios,
  versions: versionScenarios,
  targets: targetScenarios,
  deliveries: deliveryScenarios,
  inbox: inboxScenarios,
  limits: limitScenarios,
  schedules: scheduleScenarios,
  followers: followerScenarios,
  routes: routeScenarios,
  groups: groupScenarios,
  copies: copyScenarios,
  rerouting: reroutingScenarios,
  "dead letters": deadLetterScenarios,
  holds: holdScenarios,
  reports: reportScenarios,
  runs: runScenarios,
  workflows: workflowScenarios,
};

/** What every store must do. `create` makes an empty database, once for each scenario. */
export function storeSuite(create: () => StoreFixture | Promise<StoreFixture>): Scenario[] {
  async function stage(play: StoreScenarios[string]): Promise<void> {
    const fixture = await create();
    const views: AppStore[] = [];
    const apps = new Set<string>();
    const open = async (app = "shop"): Promise<Replica> => {
      const connection = await fixture.connect();
      const view = await connection.store.open(app, stderrLogger);
      views.push(view);
      if (!apps.has(app)) await view.routes.setReach(plainReach);
      apps.add(app);
      return new Replica(connection, view);
    };
    try {
      await play(await open(), open);
    } finally {
      for (const view of views) await view.close({ release: true });
      await fixture.dispose?.();
    }
  }
  return Object.entries(roles).flatMap(([role, scenarios]) => scenariosOf(scenarios, stage, role));
}
