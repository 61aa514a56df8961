import { call, event, service, stream } from "wirepact";
import { z } from "zod";

const Note = z.object({ n: z.number(), load: z.string().optional() });

export const Noted = event("noted", Note);
export const Other = event("other", Note);
export const Desk = service("desk", { ask: call({ input: Note, output: Note }) });
export const Slow = service("slow", { hold: call({ input: Note, output: Note }), watch: stream({ output: Note }) });
