export const scheduleTables = `
-- state is a ScheduleRow, and declaration a Declaration, as JSON.
CREATE TABLE wirepact_schedules (
  app TEXT, event TEXT, name TEXT, revision INTEGER NOT NULL, state TEXT NOT NULL, PRIMARY KEY (app, event, name)
) WITHOUT ROWID;
CREATE TABLE wirepact_declarations (app TEXT, owner TEXT, declaration TEXT NOT NULL, PRIMARY KEY (app, owner));
`;
