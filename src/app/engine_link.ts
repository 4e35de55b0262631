import { KeyedLock } from "../base/keyed_lock.ts";
import { type Candidate, engineCandidates } from "../engine/discovery.ts";
import { connectEngine, type Engine, engineMismatch, identityOf, isSameEngine } from "../engine/engine.ts";
import { isOwnedBy } from "../model/labels.ts";
import type { Host } from "../platform/host.ts";
import { BOUND_ENGINE, type Registry } from "../registry/registry.ts";
import { everyObject } from "../resources/proof.ts";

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

/** The registry's one engine, and whatever the daemon has built around it. */
export class EngineLink<Services extends { readonly engine: Engine }> {
  readonly #registry: Registry;
  readonly #timeoutMs: () => number;
  readonly #assemble: (engine: Engine) => Promise<Services>;
  readonly #lock = new KeyedLock();
  #services: Services | undefined;
  #verifiedStamp: string | undefined;

  constructor(registry: Registry, timeoutMs: () => number, assemble: (engine: Engine) => Promise<Services>) {
    this.#registry = registry;
    this.#timeoutMs = timeoutMs;
    this.#assemble = assemble;
  }

  /** Undefined until the engine has been reached. */
  get current(): Services | undefined {
    return this.#services;
  }

  /** Without asking the engine who it is, which takes longer than all else before a warm command. */
  verifiedFor(host: Host): Services | undefined {
    const stamp = socketStamp(engineCandidates(host));
    return stamp !== undefined && stamp === this.#verifiedStamp ? this.#services : undefined;
  }

  /** The engine that the caller's environment points at, which must be the registry's. The first one becomes so. */
  async forCaller(host: Host): Promise<Services> {
    const known = this.verifiedFor(host);
    if (known) return known;
    const candidates = engineCandidates(host);
    const stamp = socketStamp(candidates);
    const services = await this.#accept(await connectEngine(candidates, this.#timeoutMs()));
    this.#verifiedStamp = stamp;
    return services;
  }

  /** For unattended work. Undefined while the registry has no engine and the usual one holds nothing of ours. */
  async forMaintenance(host: Host): Promise<Services | undefined> {
    const bound = this.#registry.get(BOUND_ENGINE);
    const candidates = bound ? [{ address: bound.address, origin: "the registry's engine" }] : engineCandidates(host);
    try {
      const engine = await connectEngine(candidates, this.#timeoutMs());
      const ours = bound ??
        everyObject(await engine.objects.list()).some((object) => isOwnedBy(this.#registry.id, object));
      return ours ? await this.#accept(engine) : undefined;
    } catch (error) {
      this.#verifiedStamp = undefined;
      throw error;
    }
  }

  async #accept(engine: Engine): Promise<Services> {
    using _ = await this.#lock.acquire("accept");
    const bound = this.#registry.get(BOUND_ENGINE);
    if (!bound) this.#registry.set(BOUND_ENGINE, identityOf(engine));
    else if (!isSameEngine(bound, identityOf(engine))) throw engineMismatch(bound, identityOf(engine));
    const known = this.#services?.engine.api;
    if (this.#services && known?.minor === engine.api.minor && known.timeoutMs === engine.api.timeoutMs) {
      return this.#services;
    }
    return this.#services = await this.#assemble(engine);
  }
}
