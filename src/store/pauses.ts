// The containers that bosn has paused. Each pause is recorded first, so that the next daemon ends it if this one dies.
import * as v from "valibot";
import { ignoring } from "../base/errors.ts";
import { KeyedLock } from "../base/keyed_lock.ts";
import { EngineRefusal } from "../engine/api.ts";
import type { Container, Objects } from "../engine/objects.ts";
import type { MetaKey, Registry } from "./registry/registry.ts";

export const PAUSED: MetaKey<string[]> = { name: "paused_containers", schema: v.array(v.string()) };

const UNPAUSE_ATTEMPTS = 5;

export class Pauses {
  /** How many callers want each container paused. */
  readonly #holds: Map<string, number>;
  /** The pauses that last only for a copy, each with its containers. */
  readonly #brief = new Map<Promise<void>, readonly string[]>();
  /** By container. A pause that overlapped the end of an earlier one would be ended with it. */
  readonly #turns = new KeyedLock();
  #forgotten: string[] = [];
  #restarter: Disposable | undefined;
  /** Called before a container is paused. */
  beforePause: (id: string) => void = () => {};

  constructor(
    private readonly registry: Registry,
    private readonly objects: Objects,
    private readonly restartIfKilled: () => Disposable,
  ) {
    this.#holds = new Map(registry.get(PAUSED)?.map((id) => [id, 1]));
  }

  has(id: string): boolean {
    return this.#holds.has(id);
  }

  /** Of containers that were listed as paused, gives the ids of those that still are, and not by bosn. */
  async pausedByUser(containers: readonly Container[]): Promise<string[]> {
    const ids = await Promise.all(
      containers.filter(({ state }) => state === "paused").map(async ({ id }) => {
        using _turn = await this.#turns.acquire(id);
        return !this.has(id) && (await this.objects.container(id))?.state === "paused" ? [id] : [];
      }),
    );
    return ids.flat();
  }

  /** Pauses containers for a copy, whoever made them, until the result is disposed of. */
  async hold(ids: readonly string[]): Promise<AsyncDisposable> {
    const ended = Promise.withResolvers<void>();
    this.#brief.set(ended.promise, ids);
    await Promise.all(ids.map((id) => this.pause(id)));
    return {
      [Symbol.asyncDispose]: async () => {
        await Promise.all(ids.map((id) => this.resume(id).catch(() => this.#forgotten.push(id))));
        this.#brief.delete(ended.promise);
        ended.resolve();
      },
    };
  }

  /** Waits until no copy keeps the container paused. Returns whether one did. */
  async waitForCopies(id: string): Promise<boolean> {
    const copies = [...this.#brief].filter(([, ids]) => ids.includes(id)).map(([ended]) => ended);
    if (copies.length > 0) await Promise.all(copies).then(() => this.waitForCopies(id));
    return copies.length > 0;
  }

  /** Pair each call with one of `resume`. A container that its user has paused is left to that user. */
  async pause(id: string): Promise<void> {
    using _turn = await this.#turns.acquire(id);
    const others = this.#holds.get(id) ?? 0;
    this.#set(id, others + 1);
    this.#restarter ??= this.restartIfKilled();
    this.beforePause(id);
    await this.objects.pause(id).catch((error) => {
      if (error instanceof EngineRefusal && others === 0) this.#set(id, 0);
    });
  }

  async resume(id: string): Promise<void> {
    using _turn = await this.#turns.acquire(id);
    const holds = this.#holds.get(id) ?? 0;
    const container = holds === 1 ? await this.objects.container(id) : undefined;
    if (container?.state === "paused") await this.#unpause(container);
    this.#set(id, (this.#holds.get(id) ?? 0) - 1);
  }

  /** The engine also refuses if the container has ended or been resumed meanwhile. Any other refusal is tried again. */
  async #unpause(container: Container): Promise<void> {
    for (let attempt = 0; attempt < UNPAUSE_ATTEMPTS; attempt++) {
      await this.objects.start(container).catch(ignoring("engine.refused"));
      if ((await this.objects.container(container.id))?.state !== "paused") return;
    }
  }

  /** Ends every pause, for a daemon that starts or stops. */
  async resumeAll(): Promise<void> {
    for (const id of [...this.#holds.keys()]) {
      this.#holds.set(id, 1);
      await this.resume(id);
    }
  }

  /** Ends the pauses of copies that lost the engine before they could resume their containers. */
  async resumeForgotten(): Promise<void> {
    await Promise.all(this.#forgotten.splice(0).map((id) => this.resume(id).catch(() => this.#forgotten.push(id))));
  }

  #set(id: string, holds: number): void {
    if (holds > 0) this.#holds.set(id, holds);
    else this.#holds.delete(id);
    this.registry.ifWritable(() => this.registry.set(PAUSED, [...this.#holds.keys()]));
    if (this.#holds.size > 0) return;
    this.#restarter?.[Symbol.dispose]();
    this.#restarter = undefined;
  }
}
