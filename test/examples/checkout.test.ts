import { describe, expect, test } from "vitest";
import { permanent } from "wirepact";
import { addCheckout } from "../../examples/orders/checkout.ts";
import { CardPaymentDue } from "../../examples/orders/contracts.ts";
import { onPostgres, onSqlite } from "../../examples/orders/database.ts";
import { pretendPayments } from "../../examples/orders/payments.ts";
import { system } from "../durable/system.ts";
import { backends } from "../support/stores.ts";

/** A checkout of order 1, whose charge goes through `around`. */
async function checkoutOn(backend, around) {
  const billing = await system(backend).node("billing");
  const { app, bus, store } = billing;
  const db = backend.name === "SQLite" ? onSqlite(store) : onPostgres(store);
  const payments = await pretendPayments(db);
  await addCheckout(app, { db, bus }, { ...payments, charge: (...values) => around(() => payments.charge(...values)) });
  const issued = billing.publisher(CardPaymentDue);
  await billing.start();
  await issued.publish({ orderId: 1, totalCents: 119 });
  const sum = "SELECT CAST(count(*) AS INTEGER) AS count, CAST(sum(repeats) AS INTEGER) AS repeats FROM payments";
  return {
    bus,
    reaches: (expected) => expect.poll(() => bus.runs.get("checkout", "1")).toMatchObject(expected),
    payments: () => db.transaction((tx) => db.get(tx, sum)),
  };
}

const undone = { state: "done", result: { data: "undone" } };
const timeOut = () => Promise.reject(permanent(new Error("The provider did not answer.")));

describe.each(backends)("the example's checkout on $name", (backend) => {
  test("charges once for a repeated request, and refunds when it is cancelled", async () => {
    const { bus, reaches, payments } = await checkoutOn(backend, (charge) => charge().then(charge));
    await reaches({ state: "waiting" });
    await bus.runs.cancel("checkout", "1");
    await reaches(undone);
    expect(await payments()).toEqual({ count: 2, repeats: 1 });
  });

  test.each([
    ["refunds a failed charge that went through", (charge) => charge().then(timeOut), 2],
    ["refunds nothing if it did not", timeOut, 0],
  ])("%s", async (_, around, count) => {
    const { reaches, payments } = await checkoutOn(backend, around);
    await reaches(undone);
    expect(await payments()).toMatchObject({ count });
  });
});
