// Every view is read through this, from the registry and the engine directly. The CLI can do that by itself, so that a
// frozen daemon cannot hold it up.
import { SECOND } from "../../base/clock.ts";
import { hasCode } from "../../base/errors.ts";
import { engineCandidates } from "../../engine/discovery.ts";
import { connectEngine, type Engine, engineMismatch, identityOf, isSameEngine } from "../../engine/engine.ts";
import type { Listing } from "../../engine/objects.ts";
import type { Host } from "../../base/platform/host.ts";
import type { StatePaths } from "../../base/platform/state_paths.ts";
import { loadPolicy, policyPath, type ResolvedPolicy } from "../../config/policy/policy.ts";
import type { Override } from "../../config/policy/policy_keys.ts";
import { BOUND_ENGINE, Registry } from "../../store/registry/registry.ts";
import type { resolveTarget, Selector } from "../../sandbox/target.ts";

/** Views are for when things are wrong, so they do not wait long for an engine that hangs. */
const ENGINE_WITHIN_MS = 5 * SECOND;

/** The caller of a view. Reading `caller` throws if its directory has been deleted. */
export interface Viewer {
  readonly paths: StatePaths;
  readonly host: Host;
  readonly overrides: readonly Override[];
  readonly caller: Parameters<typeof resolveTarget>[0];
  readonly selector: Selector;
  absolute(path: string): string;
}

export class Reader<Who extends Pick<Viewer, "paths" | "host"> = Viewer> implements Disposable {
  #opened: { readonly registry: Registry | undefined } | undefined;

  /** `daemonPolicy` is absent if no daemon runs. */
  constructor(
    readonly viewer: Who,
    private readonly daemonPolicy?: { readonly path: string; readonly overrides: readonly Override[] },
  ) {}

  /** Undefined if there is none yet. */
  get registry(): Registry | undefined {
    return (this.#opened ??= { registry: Registry.openForReading(this.viewer.paths) }).registry;
  }

  /** The running daemon's values, or else the file's, with the viewer's variables and flags on top. */
  policy(this: Reader): ResolvedPolicy {
    const { viewer, daemonPolicy: daemon } = this;
    const own = loadPolicy(viewer.absolute(policyPath(viewer.host)), viewer.overrides);
    return daemon ? loadPolicy(daemon.path, [...daemon.overrides, ...viewer.overrides]) : own;
  }

  /** Connects to the engine. Throws if the registry has been opened and belongs to another engine. */
  async engine(): Promise<Engine> {
    const engine = await connectEngine(engineCandidates(this.viewer.host), ENGINE_WITHIN_MS);
    const bound = this.#opened?.registry?.get(BOUND_ENGINE);
    if (bound && !isSameEngine(bound, identityOf(engine))) throw engineMismatch(bound, identityOf(engine));
    return engine;
  }

  /** Gives the fault if the engine is away, since what the registry knows is still worth showing. */
  async list(): Promise<{ engine?: Engine; listing?: Listing; fault?: string }> {
    try {
      const engine = await this.engine();
      return { engine, listing: await engine.objects.list("view") };
    } catch (error) {
      if (!hasCode(error, "engine.unreachable", "engine.timeout")) throw error;
      return { fault: error.message };
    }
  }

  [Symbol.dispose](): void {
    this.#opened?.registry?.[Symbol.dispose]();
  }
}
