// The way between one daemon and the engine, where calls overtake each other, fail and outlive their sender.
import { BosnError } from "../../src/base/errors.ts";
import { type Actor, currentActor } from "./actor.ts";
import { refusal } from "./model_engine.ts";
import type { ModelCall } from "./model_objects.ts";
import type { World } from "./world.ts";

const FAULTS = ["refused", "unsent", "unanswered", "late", "halfway"] as const;

type Sent<T> = ModelCall<T> & { readonly actor: Actor };

export class Wire {
  #cut = false;
  readonly #unlanded = new Set<() => void>();

  constructor(readonly world: World) {}

  /** The daemon dies: none of its tasks goes on, but what it has sent may still land. */
  cut() {
    this.#cut = true;
    for (const abandon of this.#unlanded) abandon();
  }

  wait(weight?: number) {
    return new Promise<void>((resolve) => this.world.scheduler.later(() => this.#cut || resolve(), weight));
  }

  readonly send = <T>(sent: ModelCall<T>) =>
    new Promise<T>((resolve, reject) => {
      const { random, scheduler, journal, engine, oracle } = this.world;
      // A call that lands late is judged by what its sender had seen when it sent it.
      const call = { ...sent, actor: sent.verb === "remove" ? { ...currentActor() } : currentActor() };
      const { actor, byClient } = call;
      if (call.verb === "remove" && !byClient) oracle.removalBegins(actor.lastInspected, actor);
      const answer = (deliver: () => void) => random.chance(0.6) ? deliver() : void this.wait().then(deliver);
      const fail = (error: unknown) => answer(() => reject(error));
      const abandon = () => random.chance(0.7) && this.#straggle(call);
      this.#unlanded.add(abandon);

      scheduler.later(() => {
        if (this.#cut) return;
        this.#unlanded.delete(abandon);
        this.#landStragglersBefore(call);
        const risk = this.world.faultRate * (call.verb === "remove" || (call.verb === "create" && call.kind === "image")
          ? 6
          : call.verb === "list"
          ? 0.2
          : 1);
        const fault = random.chance(risk) ? random.pick(FAULTS) : undefined;
        const lost = (code: "engine.timeout" | "engine.unreachable") => fail(new BosnError(code, "No answer", ""));
        if (fault) journal.count(`fault ${fault}`, describe(call));
        if (fault && actor.call) actor.call.disturbed = true;
        try {
          if (fault === undefined) {
            const result = this.#land(call);
            const spared = call.verb === "remove" && result === "in-use" && engine.find(call.kind, call.handle);
            if (spared) return answer(() => (oracle.door.spare(spared), resolve(result)));
            return answer(() => resolve(result));
          }
          if (fault === "unanswered") this.#land(call);
          if (fault === "late") this.#straggle(call);
          const thing = engine.find(call.kind, call.handle);
          if (fault === "halfway" && call.verb === "remove" && thing?.kind !== "image" && thing) {
            if (engine.isRemovable(thing) && !byClient && thing.kind !== "network") this.world.damage(thing, actor);
          }
          if (fault === "refused" || fault === "halfway") return fail(refusal(500, "input/output error"));
          lost(fault === "late" ? "engine.timeout" : "engine.unreachable");
        } catch (error) {
          fail(error);
        }
      });
    });

  #land<T>(call: Sent<T>) {
    this.world.journal.trace(`  ${describe(call)}`);
    return this.world.oracle.witness(call, call.actor);
  }

  #straggle(call: Sent<unknown>) {
    const { scheduler, stragglers, journal, engine, oracle } = this.world;
    // A script ends with the helper that runs it.
    if (["list", "inspect", "execs", "read", "script"].includes(call.verb)) return;
    const turn = scheduler.later(() => {
      stragglers.delete(turn);
      journal.count("landed late");
      try {
        this.#land(call);
        const marker = call.verb === "create" && call.handle.startsWith("bosn-p-");
        if (marker) oracle.markerLandedLate(engine.find("volume", call.handle)!);
      } catch {
        // Nobody is left to hear the refusal.
      }
    }, 0.1);
    stragglers.set(turn, this.#handlesOf(call));
  }

  /** The engine takes calls about one object in order. A listing waits for nothing. */
  #landStragglersBefore(call: ModelCall<unknown>) {
    const { stragglers, scheduler } = this.world;
    if (stragglers.size === 0 || call.verb === "list") return;
    const handles = this.#handlesOf(call);
    for (const [turn, theirs] of stragglers) if (theirs.some((one) => handles.includes(one))) scheduler.take(turn);
  }

  #handlesOf({ kind, handle }: ModelCall<unknown>) {
    const thing = this.world.engine.find(kind, handle);
    return thing ? [thing.id, ...thing.names] : [handle];
  }
}

function describe({ verb, kind, handle }: ModelCall<unknown>) {
  return `${verb} ${kind} ${handle}`;
}
