import { WirepactError } from "../../contract/errors.ts";

/** Throws unless this code can use a database at the given version, migrating it if it may. */
export function checkSchemaVersion(found: number, wanted: number, mayMigrate: boolean): void {
  if (found > wanted) {
    throw new WirepactError(
      "schema_version",
      `The database's Wirepact schema is version ${found}, newer than this code's ${wanted}. Upgrade Wirepact.`,
    );
  }
  if (found < wanted && !mayMigrate) {
    throw new WirepactError(
      "schema_version",
      `The database's Wirepact schema is version ${found} and this code needs ${wanted}, but migrate is false. ` +
        "Migrate it first.",
    );
  }
}
