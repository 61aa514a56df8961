/** Tests of an inbox row's state. A claimable row is ready, a suspect or limited. A claimed one is in no queue. */
export const is = {
  blocked: "queue IS NULL AND owner IS NULL",
  claimable: "queue IS NOT NULL",
  claimed: "owner IS NOT NULL",
};
