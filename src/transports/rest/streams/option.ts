import { directCalls } from "../../port/semantics.ts";

export interface StreamsOption<Streams extends boolean = boolean> {
  /** Carries streams, as server-sent events. Both ends need it. Default: false, which refuses a service that has one. */
  readonly streams?: Streams | undefined;
}

export type RestSemantics<Streams extends boolean> = Omit<typeof directCalls, "nativeStreaming"> & {
  readonly nativeStreaming: Streams;
};

export function semanticsOf<Streams extends boolean>({ streams }: StreamsOption<Streams>): RestSemantics<Streams> {
  return { ...directCalls, nativeStreaming: (streams ?? false) as Streams };
}
