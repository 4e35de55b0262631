import type { Clock } from "../../base/clock.ts";
import { KeyedLock } from "../../base/keyed_lock.ts";
import type { BuildWatch, CacheGroup, WatchedBuild } from "../../disk/types.ts";
import { readHistory } from "../../engine/disk_usage.ts";
import type { Engine } from "../../engine/engine.ts";
import type { Removal } from "../../engine/objects.ts";
import type { Registry } from "../../registry/registry.ts";
import type { CacheSettings } from "../build_cache.ts";
import { attemptKey, SPENT_KEY } from "../plan.ts";
import { currentLedger, planSteps, STEP_LEDGER, type StepLedger, type StepPlan } from "./step_plan.ts";

/** CacheKeeper's counterpart on Podman. A step is ours if our build named it, and the engine did not have it before. */
export class StepKeeper {
  readonly #engine: Engine;
  readonly #registry: Registry;
  readonly #clock: Clock;
  readonly #lock = new KeyedLock();
  #ledger: StepLedger;
  #running = 0;

  constructor(engine: Engine, registry: Registry, clock: Clock) {
    this.#engine = engine;
    this.#registry = registry;
    this.#clock = clock;
    this.#ledger = registry.get(STEP_LEDGER) ?? { steps: {}, needs: {} };
  }

  async watch({ imageKey, builder: { workspace, stack, requestId } }: WatchedBuild): Promise<BuildWatch> {
    const builder = { workspace, stack, requestId };
    const attempt = attemptKey(builder);
    const used: string[] = [];
    this.#running++;
    const before = await this.#inTurn(async () =>
      new Set((await this.#engine.objects.list()).images.map(({ id }) => id))
    );
    // Until the build ends its steps are an attempt's, which is what they stay if the daemon dies.
    const note = async (prefix: string, cached: boolean): Promise<void> => {
      const id = (await this.#engine.objects.image(prefix))?.id;
      if (!id?.startsWith(`sha256:${prefix}`)) return;
      const isNew = !cached && before?.has(id) === false;
      const made = isNew ? { [id]: (await readHistory(this.#engine.api, id))?.at(-1)?.bytes ?? 0 } : {};
      const { steps, needs } = this.#ledger;
      const all = [...new Set([...needs[attempt]?.steps ?? [], id])];
      const need = { attempt: true, builder, usedAt: this.#clock.now(), steps: all };
      used.push(id);
      this.#save({ steps: { ...steps, ...made }, needs: { ...needs, [attempt]: need } });
    };
    let finished = false;
    return {
      observe: (event) => {
        if (event.type !== "step" || finished) return;
        const { image, state } = event;
        if (image) void this.#inTurn(() => note(image, state === "cached"));
      },
      finish: async (outcome, builtKey = imageKey) => {
        if (finished) return;
        finished = true;
        await this.#inTurn(() => {
          const { [attempt]: _, ...others } = this.#ledger.needs;
          const need = { attempt: false, builder, usedAt: this.#clock.now(), steps: used };
          if (outcome === "built") this.#save({ ...this.#ledger, needs: { ...others, [builtKey]: need } });
        });
        this.#running--;
      },
    };
  }

  async plan({ mode }: CacheSettings): Promise<StepPlan> {
    using _lock = await this.#lock.acquire("steps");
    const plan = await this.#survey();
    if (mode !== "off") return plan;
    const unattributedBytes = plan.ownBytes + plan.unattributedBytes;
    return { ...plan, groups: [], imageBytes: new Map(), ownBytes: 0, unattributedBytes };
  }

  async remove(wanted: Pick<CacheGroup, "key" | "lastUsedAt">, { mode }: CacheSettings): Promise<Removal> {
    if (mode === "off") return "in-use";
    using _lock = await this.#lock.acquire("steps");
    const found = (await this.#survey()).groups.find(({ group }) => group.key === wanted.key);
    if (!found) return "removed";
    // A running build may be about to hit any of them.
    if (this.#running > 0 || found.group.lastUsedAt > wanted.lastUsedAt) return "in-use";
    const { objects } = this.#engine;
    let outcome: Removal = "removed";
    for (const id of found.steps) {
      const tagged = (await objects.image(id))?.names.length;
      if (tagged || await objects.removeImage(id) === "in-use") outcome = "in-use";
    }
    return outcome;
  }

  async removeSpent(settings: CacheSettings): Promise<void> {
    await this.remove({ key: SPENT_KEY, lastUsedAt: Infinity }, settings);
  }

  async #survey(): Promise<StepPlan> {
    const { images } = await this.#engine.objects.list();
    const rows = this.#registry.resources.all().filter(({ kind }) => kind === "image")
      .sort((a, b) => b.lastUsedAt - a.lastUsedAt);
    this.#save(currentLedger({ ledger: this.#ledger, images, rows }));
    return planSteps({ ledger: this.#ledger, images, rows });
  }

  /** No trouble with the bookkeeping may fail a build. A step that is missed stays for good, as someone else's. */
  async #inTurn<T>(work: () => T | Promise<T>): Promise<T | undefined> {
    using _lock = await this.#lock.acquire("steps");
    return await Promise.try(work).catch(() => undefined);
  }

  #save(ledger: StepLedger): void {
    if (JSON.stringify(ledger) === JSON.stringify(this.#ledger)) return;
    this.#ledger = ledger;
    this.#registry.ifWritable(() => this.#registry.set(STEP_LEDGER, ledger));
  }
}
