// The engine's stream of events. The engine drops events for a slow reader and keeps few, so they are only hints.
import * as v from "valibot";
import type { EngineApi } from "./api.ts";
import { jsonLines } from "./json_lines.ts";

const event = v.object({
  Type: v.string(),
  Action: v.string(),
  Actor: v.object({ ID: v.nullish(v.string(), ""), Attributes: v.nullish(v.record(v.string(), v.string()), {}) }),
});

export interface EngineEvent {
  /** `container`, `image`, `volume`, `network` and others. */
  readonly type: string;
  readonly action: string;
  readonly id: string;
  /** For a container: its labels, its `name` and its `image`. */
  readonly attributes: Readonly<Record<string, string>>;
}

export interface EventStream extends Disposable {
  readonly events: AsyncIterable<EngineEvent>;
}

/** Resolves once the engine has accepted the subscription. `filters` are those of `docker events`. */
export async function subscribe(api: EngineApi, filters: Record<string, readonly string[]>): Promise<EventStream> {
  const reply = await api.open({ method: "GET", path: "/events", query: { filters: JSON.stringify(filters) } });
  async function* events(): AsyncGenerator<EngineEvent> {
    for await (const { Type, Action, Actor } of jsonLines(reply.chunks(), event)) {
      yield { type: Type, action: Action, id: Actor.ID, attributes: Actor.Attributes };
    }
  }
  return { events: events(), [Symbol.dispose]: () => reply[Symbol.dispose]() };
}
