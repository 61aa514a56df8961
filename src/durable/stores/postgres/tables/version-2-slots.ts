import { asQueue } from "./version-1.ts";

export const slotTables = `
-- A slot names an outbox row, whose queue is 2. It is a row apart, so that a transaction which reuses the slot of a due
-- message does not lock that message. It means nothing from available_at on, and upkeep then deletes it.
CREATE TABLE slots (
  seq bigint NOT NULL,
  previous_seq bigint,
  available_at bigint NOT NULL,
  app integer,
  event text COLLATE "C",
  slot text COLLATE "C",
  PRIMARY KEY (slot, event, app)
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX slots_due ON slots ((app + 0), available_at);

-- An event's counts add up to its rows in slots. Writers only insert, so none waits for another, and upkeep sums them.
CREATE TABLE slot_counts (app integer NOT NULL, count bigint NOT NULL, event text COLLATE "C" NOT NULL) ${asQueue};
CREATE INDEX slot_counts_app ON slot_counts (app);
`;
