import { copiesGroup } from "../ports/copies.ts";

/** Tests of a column that has a lane's group, in SQL that both stores read. */
export const groupIs = {
  named: (column: string): string => `${column} NOT LIKE '${copiesGroup}%'`,
  standing: (column: string): string => `${column} = '${copiesGroup}'`,
  private: (column: string): string => `${column} LIKE '${copiesGroup}.%'`,
};

/** The revision and `copiesSince` of an event, over its lanes. `isActive` names their column. */
export function subscriptionColumns(isActive: string): string {
  return `max(revision), CASE WHEN count(*) FILTER (WHERE ${isActive} AND ${groupIs.named("grp")}) = 0
    THEN max(copies_since) FILTER (WHERE ${isActive}) END`;
}
