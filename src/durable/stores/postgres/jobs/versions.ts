import type { AwaitedVersions } from "../../../ports/versions.ts";
import type { Session } from "../connection/session.ts";

export function versionsOf(session: Session): AwaitedVersions {
  return {
    recall: async ({ group, event }, version, limit) =>
      Number((await session.rows("recall_rows", [group, event, version, limit]))[0]?.[0]),
  };
}
