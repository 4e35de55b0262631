// With the containerd store, describing an image takes the engine longer than all else before a warm command. So answers
// are kept, and before each use the engine's own list of recent events must show that no image has changed.
import * as v from "valibot";
import { MINUTE } from "../base/clock.ts";
import type { EngineApi } from "./api.ts";

const EVENT = v.pipe(v.string(), v.parseJson(), v.object({ Type: v.string() }));
/** A change made in containerd itself raises no event. */
const KEPT_MS = 10 * MINUTE;
const MOST_ANSWERS = 500;

export class ImageMemo {
  /** Replaced, not cleared, so that an answer which was on its way during a change is dropped. */
  #answers = new Map<string, { readonly at: number; readonly value: unknown }>();
  /** The last event that was seen, as the engine wrote it. */
  #last = "";

  constructor(private readonly api: EngineApi) {}

  /** What `read` would give now. One `key` always goes with one type. */
  async recall<T>(key: string, read: () => Promise<T>): Promise<T> {
    await this.#catchUp();
    const answers = this.#answers;
    const known = answers.get(key);
    if (known && Math.abs(Date.now() - known.at) < KEPT_MS) return known.value as T;
    const value = await read();
    if (value !== undefined && answers.size < MOST_ANSWERS) answers.set(key, { at: Date.now(), value });
    return value;
  }

  /** The engine keeps only so many events, and none across a restart. Unless the last one is still there, some are lost. */
  async #catchUp(): Promise<void> {
    const last = this.#last;
    const [, seconds = "1", nanoseconds = "0"] = /"timeNano":(\d+)(\d{9})\b/.exec(last) ?? [];
    const query = { since: `${seconds}.${nanoseconds}`, until: ((Date.now() + 1) / 1000).toFixed(3) };
    const lines = (await this.api.call({ method: "GET", path: "/events", query })).text.split("\n").filter(Boolean);
    const [first, ...later] = lines;
    if (first !== last || later.some((line) => v.parse(EVENT, line).Type === "image")) this.#answers = new Map();
    this.#last = lines.at(-1) ?? "";
  }
}
