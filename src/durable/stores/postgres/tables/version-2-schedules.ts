export const scheduleTables = `
-- state is a ScheduleRow, and declaration a Declaration, as JSON. They are text, since jsonb refuses some strings.
CREATE TABLE schedules (
  revision bigint NOT NULL,
  app integer,
  event text COLLATE "C",
  name text COLLATE "C",
  state text NOT NULL,
  PRIMARY KEY (app, event, name)
);
CREATE TABLE declarations (app integer, owner text, declaration text NOT NULL, PRIMARY KEY (app, owner));
`;
