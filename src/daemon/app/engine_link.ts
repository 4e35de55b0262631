// Connects the daemon to its one engine, and refuses any other.
import { KeyedLock } from "../../base/keyed_lock.ts";
import { type Candidate, engineCandidates } from "../../engine/discovery.ts";
import {
  connectEngine,
  type Engine,
  engineMismatch,
  identityOf,
  isSameEngine,
  refreshEngine,
} from "../../engine/engine.ts";
import { isOwnedBy } from "../../model/labels.ts";
import type { Host } from "../../base/platform/host.ts";
import { BOUND_ENGINE, type Registry } from "../../store/registry/registry.ts";
import { everyObject } from "../../store/proof.ts";
import type { EngineRuntime } from "./runtime.ts";

/** A restarted engine makes a new socket. Undefined where that cannot be seen. */
function socketStamp(candidates: readonly Candidate[]): string | undefined {
  for (const { address } of candidates) {
    if (address.transport !== "unix") return undefined;
    try {
      const { dev, ino, ctime } = Deno.statSync(address.path);
      return `${dev} ${ino} ${ctime?.getTime()}`;
    } catch {
      continue;
    }
  }
}

export interface LinkDeps {
  readonly registry: Registry;
  readonly timeoutMs: () => number;
  readonly create: (engine: Engine) => EngineRuntime;
  readonly recover: (runtime: EngineRuntime) => Promise<void>;
  /** Called whenever a caller's request has reached the engine. */
  readonly onReached: () => void;
}

/** The registry's one engine, and its one runtime. A second runtime would not know what the first is doing. */
export class EngineLink {
  readonly #deps: LinkDeps;
  readonly #lock = new KeyedLock();
  #created: EngineRuntime | undefined;
  #runtime: EngineRuntime | undefined;
  #verifiedStamp: string | undefined;

  constructor(deps: LinkDeps) {
    this.#deps = deps;
  }

  /** Undefined until the engine has been reached. */
  get current(): EngineRuntime | undefined {
    return this.#runtime;
  }

  /** Without asking the engine who it is, which takes longer than all else before a warm command. */
  #verifiedFor(host: Host): EngineRuntime | undefined {
    const stamp = socketStamp(engineCandidates(host));
    return stamp !== undefined && stamp === this.#verifiedStamp ? this.#runtime : undefined;
  }

  /** The engine that the caller's environment points at, which must be the registry's. The first one becomes so. */
  async forCaller(host: Host): Promise<EngineRuntime> {
    let runtime = this.#verifiedFor(host);
    if (!runtime) {
      const candidates = engineCandidates(host);
      const stamp = socketStamp(candidates);
      runtime = await this.#accept(await connectEngine(candidates, this.#deps.timeoutMs()));
      this.#verifiedStamp = stamp;
    }
    this.#deps.onReached();
    return runtime;
  }

  /** For unattended work. Undefined while the registry has no engine and the usual one holds nothing of ours, unless `anyway`. */
  async forMaintenance(host: Host, anyway: boolean = false): Promise<EngineRuntime | undefined> {
    const bound = this.#deps.registry.get(BOUND_ENGINE);
    const candidates = bound ? [{ address: bound.address, origin: "the registry's engine" }] : engineCandidates(host);
    try {
      const engine = await connectEngine(candidates, this.#deps.timeoutMs());
      const ours = bound || anyway ||
        everyObject(await engine.objects.list()).some((object) => isOwnedBy(this.#deps.registry.id, object));
      return ours ? await this.#accept(engine) : undefined;
    } catch (error) {
      this.#verifiedStamp = undefined;
      throw error;
    }
  }

  async #accept(engine: Engine): Promise<EngineRuntime> {
    using _ = await this.#lock.acquire("accept");
    const bound = this.#deps.registry.get(BOUND_ENGINE);
    if (!bound) this.#deps.registry.set(BOUND_ENGINE, identityOf(engine));
    else if (!isSameEngine(bound, identityOf(engine))) throw engineMismatch(bound, identityOf(engine));
    const runtime = this.#created ??= this.#deps.create(engine);
    refreshEngine(runtime.store.engine, engine);
    if (!this.#runtime) await this.#deps.recover(runtime);
    return this.#runtime = runtime;
  }
}
