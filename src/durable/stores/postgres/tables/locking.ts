/** Less than the 300 s that a migration is given, so that the error is this one, which names the cause. */
const patienceSeconds = 120;
/** The wait for one table. It starts far below the server's `deadlock_timeout`, and grows with each failed attempt. */
const waitMs = { first: 20, growth: 1.25, most: 2000 };

/**
 * A statement that locks the existing tables which the migrations after `from` name, all or none.
 *
 * Running replicas lock tables in every order, so a migration that took each as it came to it would deadlock with them.
 * And everything queues behind a waiting lock, so one long transaction would stop the app. An attempt therefore waits
 * only briefly. If it fails, it lets everything go, rests for as long, and begins the next with the table that was busy.
 */
export function lockingSql(migrations: readonly string[], from: number): string {
  const words = new Set(migrations.slice(from).join("\n").replace(/--.*/g, "").match(/\w+/g));
  const created = migrations.slice(0, from).flatMap((sql) => sql.match(/(?<=CREATE TABLE )\w+/g) ?? []);
  const tables = created.filter((table) => words.has(table));
  if (tables.length === 0) return "";
  return `DO $$
DECLARE
  v_tables text[] := ARRAY(SELECT name FROM unnest('{${tables.join()}}'::text[]) name WHERE to_regclass(name) IS NOT NULL);
  v_table text;
  v_wait_ms float8 := ${waitMs.first};
  v_until timestamptz := clock_timestamp() + interval '${patienceSeconds} s';
  v_lock_timeout text := current_setting('lock_timeout');
BEGIN
  LOOP
    BEGIN
      PERFORM set_config('lock_timeout', round(v_wait_ms)::text, true);
      FOREACH v_table IN ARRAY v_tables LOOP
        EXECUTE format('LOCK TABLE %I', v_table);
      END LOOP;
      EXIT;
    EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
      IF clock_timestamp() > v_until THEN
        RAISE lock_not_available USING MESSAGE = format(
          'The migration changed nothing, as the table %s stayed in use for ${patienceSeconds} s. End the long transaction or backup, and try again. Its server process is among: %s.',
          v_table, (SELECT string_agg(DISTINCT pid::text, ', ') FROM pg_locks WHERE relation = to_regclass(v_table) AND granted));
      END IF;
    END;
    PERFORM pg_sleep(v_wait_ms / 1000);
    v_tables := v_table || array_remove(v_tables, v_table);
    v_wait_ms := least(v_wait_ms * ${waitMs.growth}, ${waitMs.most});
  END LOOP;
  PERFORM set_config('lock_timeout', v_lock_timeout, true);
END $$;
`;
}
