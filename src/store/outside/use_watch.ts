// Follows the engine's events, so that bosn sees the use that bypasses it: an IDE's, `sudo docker`'s or a CI job's.
import * as v from "valibot";
import { SECOND } from "../../base/clock.ts";
import { KeyedLock } from "../../base/keyed_lock.ts";
import { readEngineInfo } from "../../engine/engine.ts";
import { type EngineEvent, type EventStream, subscribe } from "../../engine/events.ts";
import type { MetaKey } from "../registry/registry.ts";
import { WATCHED_SINCE } from "../registry/sightings.ts";
import type { ResourceStore } from "../store.ts";
import { EventUses, USE_FILTERS } from "./event_uses.ts";
import { recordUses } from "./uses.ts";

/** The engine's time up to which its events have been read. */
const EVENTS_READ_UNTIL: MetaKey<number> = { name: "events_read_until", schema: v.number() };
const RETRY_MS = 5 * SECOND;

export class UseWatch {
  readonly #pending = new EventUses();
  readonly #lock = new KeyedLock();
  #stream: EventStream | undefined;
  #following = false;
  #retryAt = 0;
  #readUntil: number | undefined;

  constructor(private readonly store: ResourceStore) {}

  /** Starts to follow the events, unless that is under way or has just failed. */
  follow(): void {
    const { clock } = this.store;
    if (this.#following || clock.now() < this.#retryAt) return;
    this.#following = true;
    // The engine may be away. That is a gap like any other.
    void this.#read().catch(() => {}).finally(() => {
      [this.#following, this.#retryAt] = [false, clock.now() + RETRY_MS];
      this.stop();
    });
  }

  /** Begins a gap. */
  stop(): void {
    if (!this.#stream) return;
    this.#stream[Symbol.dispose]();
    this.#stream = undefined;
    this.noteWatched(false);
  }

  /** Records the end or the start of a gap in the events. */
  noteWatched(isWatched: boolean): void {
    const { registry, clock } = this.store;
    const since = isWatched ? clock.now() : null;
    if ((registry.get(WATCHED_SINCE) ?? null) !== since) registry.ifWritable(() => registry.set(WATCHED_SINCE, since));
  }

  /** Takes one event as it happens. */
  observe(event: EngineEvent): void {
    this.#pending.add(event, this.store.clock.now());
    this.#readUntil = event.at;
  }

  /** Records the events that have arrived. Call it every second or so, and before anything is decided on a last use. */
  async settle(): Promise<void> {
    const { registry, engine } = this.store;
    using _lock = await this.#lock.acquire("settle");
    if (this.#pending.isEmpty) return;
    const readUntil = this.#readUntil;
    try {
      recordUses(this.store, await this.#pending.take(engine.objects));
    } catch (error) {
      // Those events are lost.
      this.stop();
      throw error;
    }
    if (readUntil !== undefined) registry.ifWritable(() => registry.set(EVENTS_READ_UNTIL, readUntil));
  }

  /** Reads the events that the engine has kept since they were last read. Docker keeps only its latest 256. */
  async catchUp(): Promise<void> {
    const { registry, clock, engine: { api } } = this.store;
    const since = registry.get(EVENTS_READ_UNTIL);
    const { time: until } = await readEngineInfo(api);
    if (since !== undefined && since < until) {
      using past = await subscribe(api, USE_FILTERS, { since: Math.ceil(since), until });
      const now = clock.now();
      for await (const event of past.events) this.#pending.add(event, now - (until - event.at));
    }
    await this.settle();
    registry.ifWritable(() => registry.set(EVENTS_READ_UNTIL, until));
  }

  async #read(): Promise<void> {
    const { events } = this.#stream = await subscribe(this.store.engine.api, USE_FILTERS);
    await this.catchUp();
    if (this.#stream) this.noteWatched(true);
    for await (const event of events) this.observe(event);
  }
}
