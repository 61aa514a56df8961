const withLz4 = (column: string): string => `ALTER ${column} SET COMPRESSION lz4`;
const lines = `${withLz4("lines")}, ALTER lines SET STORAGE EXTENDED`;

/**
 * A bundle's messages are alike, and lz4 costs less than the pages and WAL that it saves. The older pglz costs more, so
 * on PostgreSQL 13, or a server built without lz4, bundles stay as they are. The inbox's are updated, so their text is
 * kept out of the row unless it is short.
 */
export const bundleCompression = `
DO $compression$ BEGIN
  IF EXISTS (SELECT FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)) THEN
    EXECUTE 'ALTER TABLE outbox ${lines}';
    EXECUTE 'ALTER TABLE deliveries ${lines}';
    EXECUTE 'ALTER TABLE inbox_bundles ${lines}, ${withLz4("chains")}, ${withLz4("gone")}, ${withLz4("done")},
      SET (toast_tuple_target = 3072)';
  END IF;
END $compression$;
`;
