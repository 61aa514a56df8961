import { event } from "wirepact";
import { z } from "zod";

export const Customs = event(
  "customs",
  z.object({
    bytes: z.instanceof(Uint8Array),
    checkedBytes: z.custom((value) => value instanceof Uint8Array),
    anything: z.custom(() => true),
    text: z.custom((value) => value.startsWith("a")),
    url: z.instanceof(URL),
  }),
);
