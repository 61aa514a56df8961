import { DBOS } from "@dbos-inc/dbos-sdk";
import type { Database } from "../drivers/postgres-stack.ts";
import type { Runner } from "../drivers/workflow-role.ts";
import { checkout, type Step } from "../workload/checkout.ts";
import { Order } from "../workload/order.ts";

const step: Step = (name, work) => DBOS.runStep(work, { name });

export async function runner({ url }: Database): Promise<Runner> {
  const start = DBOS.registerWorkflow((order: Order) => checkout(Order.parse(order), step), { name: "checkout" });
  DBOS.setConfig({
    name: "shop",
    systemDatabaseUrl: url,
    systemDatabasePoolSize: 20,
    enableOTLP: false,
    tracingEnabled: false,
    logLevel: "error",
  });
  await DBOS.launch();
  return {
    run: (order) => DBOS.withNextWorkflowID(String(order.id), () => start(Order.parse(order))),
    async stored(id) {
      const [status, steps] = [await DBOS.getWorkflowStatus(String(id)), await DBOS.listWorkflowSteps(String(id))];
      return { result: status?.status === "SUCCESS" ? status.output : undefined, steps: steps?.length ?? 0 };
    },
  };
}
