// The containers and builds of Docker's clients, as the disk guard sees them.
import * as v from "valibot";
import { MINUTE } from "../../base/clock.ts";
import type { BosnError } from "../../base/errors.ts";
import { KeyedLock } from "../../base/keyed_lock.ts";
import type { Disk } from "../disk/disk.ts";
import type { EngineApi } from "../../engine/api.ts";
import { readActivity } from "../../engine/container_activity.ts";
import { listedContainer, strings } from "../../engine/object_replies.ts";
import type { Container } from "../../engine/objects.ts";
import type { Writer } from "./writers.ts";
import { resourceKey } from "../../model/resource.ts";
import { STOPPED_WRITER } from "../../store/registry/history.ts";
import { HELD_WRITERS } from "../../store/registry/registry.ts";
import type { ResourceStore } from "../../store/store.ts";

/** Why a stream is about to end. */
export interface StopNotice {
  readonly reason: BosnError;
  readonly terminal: boolean;
}

const NOTICE_KEPT_MS = MINUTE;

export class ClientWriters {
  readonly #others = new Set<Writer>();
  readonly #listing = new KeyedLock();
  /** By the id of a container, or of an exec in it. */
  readonly #notices = new Map<string, StopNotice>();
  /** The paused containers that a later listing showed to run. */
  readonly #resumed = new Set<string>();
  #containers = new Map<string, Writer>();
  readonly #starting = new Map<string, Writer>();
  #following = false;
  #listAgain = false;

  constructor(private readonly store: ResourceStore, private readonly disk: Pick<Disk, "prepareToWatch">) {}

  all(): Writer[] {
    return [...new Map([...this.#starting, ...this.#containers]).values(), ...this.#others];
  }

  /** Adds a build or a pull. */
  async add(stop: (reason: BosnError) => Promise<void>): Promise<Disposable> {
    const writer = { key: stop, startedAt: this.store.clock.now(), stop };
    this.#others.add(writer);
    await this.disk.prepareToWatch();
    return { [Symbol.dispose]: () => void this.#others.delete(writer) };
  }

  /** Call before a container is started, and dispose of the result once the engine has answered. */
  async expect(id: string): Promise<Disposable> {
    this.#notices.delete(id);
    if (this.#isOurs(id)) this.#starting.set(id, this.#writerOf(id));
    await this.disk.prepareToWatch();
    return { [Symbol.dispose]: () => void this.#refresh().finally(() => this.#starting.delete(id)) };
  }

  /** Takes up those that run, whoever started them. */
  notice(containers: readonly Container[]): void {
    const isNew = ({ id, state }: Container): boolean =>
      state === "running" && !this.#containers.has(id) && this.#isOurs(id);
    for (const { id } of containers.filter(isNew)) this.#containers.set(id, this.#writerOf(id));
    if (this.#containers.size > 0) void this.#follow();
  }

  noticeFor(id: string): StopNotice | undefined {
    return this.#notices.get(id);
  }

  /** For a daemon that starts, and has resumed all that the last one held. */
  forgetHeld(): void {
    const { registry } = this.store;
    registry.ifWritable(() => registry.set(HELD_WRITERS, []));
  }

  #isOurs(id: string): boolean {
    return this.store.registry.resources.get(resourceKey("container", id))?.purpose === "service";
  }

  /** Calls that arrive during one listing share the next. */
  async #refresh(): Promise<void> {
    this.#listAgain = true;
    using _lock = await this.#listing.acquire("list");
    if (!this.#listAgain) return;
    this.#listAgain = false;
    const call = { method: "GET", path: "/containers/json" } as const;
    const held = this.store.registry.get(HELD_WRITERS) ?? [];
    const running = await this.store.engine.api.json(call, v.array(listedContainer)).catch(() => []);
    for (const { id, state } of running) if (state === "running" && held.includes(id)) this.#resumed.add(id);
    this.#containers = new Map(
      running.filter(({ id, state }) => this.#isOurs(id) && (state === "running" || this.store.pauses.has(id)))
        .map(({ id }) => [id, this.#containers.get(id) ?? this.#starting.get(id) ?? this.#writerOf(id)]),
    );
    if (this.#containers.size > 0) void this.#follow();
  }

  /** Lists them again whenever a container ends or is resumed, until none is left. */
  async #follow(): Promise<void> {
    if (this.#following) return;
    this.#following = true;
    try {
      const filters = JSON.stringify({ type: ["container"], event: ["die", "start", "pause", "unpause"] });
      using events = await this.store.engine.api.open({ method: "GET", path: "/events", query: { filters } });
      const chunks = events.chunks();
      do await this.#refresh(); while (this.#containers.size > 0 && !(await chunks.next()).done);
    } catch {
      // The engine has gone. The next pass finds what runs when it is back.
    } finally {
      this.#containers.clear();
      this.#following = false;
    }
  }

  #writerOf(id: string): Writer {
    const { engine: { api, objects }, clock, pauses } = this.store;
    return {
      key: id,
      startedAt: clock.now(),
      isContainer: true,
      activity: () => readActivity(api, id),
      freeze: () => pauses.pause(id),
      thaw: () => pauses.resume(id),
      isFrozen: () => !this.#resumed.has(id),
      holdsData: () => this.#holdsData(id).catch(() => true),
      setHeld: (reason) => this.#setHeld(id, reason),
      interrupt: (reason) => this.#announce(id, reason).then(() => objects.stop(id)),
      stop: (reason) => this.#announce(id, reason).then(() => objects.kill(id)),
    };
  }

  /** A batch job's own files are no reason to keep it alive: they stay after a stop, unless its user chose `--rm`. */
  async #holdsData(id: string): Promise<boolean> {
    const row = this.store.registry.resources.get(resourceKey("container", id));
    const container = await this.store.engine.objects.container(id);
    if (!row || !container) return false;
    const classifier = this.store.classifier();
    const isExpendable = row.evidence.oneShot !== undefined || classifier.groundOf(row, container) !== undefined;
    return !isExpendable || !container.volumes.every((name) => classifier.isCacheVolume(name));
  }

  #setHeld(id: string, reason: BosnError | undefined): void {
    const { registry, clock } = this.store;
    this.#resumed.delete(id);
    const others = (registry.get(HELD_WRITERS) ?? []).filter((one) => one !== id);
    const subject = registry.resources.get(resourceKey("container", id))?.name ?? id;
    registry.ifWritable(() => {
      registry.set(HELD_WRITERS, reason ? [...others, id] : others);
      if (reason) registry.history.record({ at: clock.now(), kind: "paused-writer", subject, detail: reason.message });
    });
  }

  /** Records why it is stopped, for `why` and for the clients that are attached to it. */
  async #announce(id: string, reason: BosnError): Promise<void> {
    const { registry, clock, engine: { api } } = this.store;
    if (this.#notices.has(id)) return;
    const subject = registry.resources.get(resourceKey("container", id))?.name ?? id;
    registry.ifWritable(() =>
      registry.history.record({ at: clock.now(), kind: STOPPED_WRITER, subject, detail: reason.message })
    );
    const streams = await readStreams(api, id).catch(() => []);
    for (const [stream, terminal] of streams) this.#notices.set(stream, { reason, terminal });
    void clock.sleep(NOTICE_KEPT_MS).then(() => streams.forEach(([stream]) => this.#notices.delete(stream)));
  }
}

/** The ids of the container and of its execs, with whether each has a terminal. */
async function readStreams(api: EngineApi, id: string): Promise<[string, boolean][]> {
  const container = v.object({ Config: v.object({ Tty: v.boolean() }), ExecIDs: strings });
  const exec = v.object({ ProcessConfig: v.object({ tty: v.boolean() }) });
  const found = await api.find(`/containers/${id}/json`, container);
  const execs = (found?.ExecIDs ?? []).map(async (one): Promise<[string, boolean]> => [
    one,
    (await api.find(`/exec/${one}/json`, exec))?.ProcessConfig.tty ?? false,
  ]);
  return [[id, found?.Config.Tty ?? false], ...await Promise.all(execs)];
}
