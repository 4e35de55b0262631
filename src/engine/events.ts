// The engine's stream of events. The engine drops events for a slow reader and keeps few, so they are only hints.
import * as v from "valibot";
import { SECOND } from "../base/clock.ts";
import type { EngineApi } from "./api.ts";
import { jsonLines } from "./json_lines.ts";

const event = v.object({
  Type: v.string(),
  Action: v.string(),
  timeNano: v.number(),
  Actor: v.object({ ID: v.nullish(v.string(), ""), Attributes: v.nullish(v.record(v.string(), v.string()), {}) }),
});

export interface EngineEvent {
  /** `container`, `image`, `volume`, `network` and others. */
  readonly type: string;
  /** For an exec, its command follows after a colon. That may hold a secret. */
  readonly action: string;
  /** By the engine's clock. */
  readonly at: number;
  readonly id: string;
  /** For a container: its labels, its `name` and its `image`. */
  readonly attributes: Readonly<Record<string, string>>;
}

export interface EventStream extends Disposable {
  readonly events: AsyncIterable<EngineEvent>;
}

/**
 * Resolves once the engine has accepted the subscription. `filters` are those of `docker events`. With `past`, the stream
 * has the events of that time which the engine still keeps, and then ends.
 */
export async function subscribe(
  api: EngineApi,
  filters: Readonly<Record<string, readonly string[]>>,
  past?: { readonly since: number; readonly until: number },
): Promise<EventStream> {
  const times = past && { since: (past.since / SECOND).toFixed(3), until: (past.until / SECOND).toFixed(3) };
  const reply = await api.open({
    method: "GET",
    path: "/events",
    query: { ...times, filters: JSON.stringify(filters) },
  });
  async function* events(): AsyncGenerator<EngineEvent> {
    for await (const { Type, Action, Actor, timeNano } of jsonLines(reply.chunks(), event)) {
      yield { type: Type, action: Action, at: timeNano / 1e6, id: Actor.ID, attributes: Actor.Attributes };
    }
  }
  return { events: events(), [Symbol.dispose]: () => reply[Symbol.dispose]() };
}
