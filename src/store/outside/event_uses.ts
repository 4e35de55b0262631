// Reads use out of the engine's events. Health checks and bosn's own helpers are not use.
import { ignoring } from "../../base/errors.ts";
import type { EngineEvent } from "../../engine/events.ts";
import { isOwnExecAction } from "../../engine/exec.ts";
import type { Objects } from "../../engine/objects.ts";
import { isHelper } from "../../model/labels.ts";
import { resourceKey } from "../../model/resource.ts";
import { isRunByBosn, LastUses } from "./uses.ts";

const IMAGE_ACTIONS = ["create", "pull", "push", "tag", "load", "import", "save"];
/** Podman says `died` and `remove`. */
const ENDINGS = ["die", "died"];
const REMOVALS = ["destroy", "remove"];

/** `docker cp` into a container. bosn's own archiving reads out of one, so a copy out does not count. */
const COPIES = ["extract-to-dir"];

export const USE_FILTERS = {
  type: ["container", "image", "volume", "network"],
  event: [...IMAGE_ACTIONS, ...ENDINGS, ...REMOVALS, ...COPIES, "start", "exec_start", "mount", "connect"],
};

/** Gathers events, and turns them into uses in batches, so that a busy engine costs few calls. */
export class EventUses {
  /** The helper containers that exist. A mount's event has only the container's id. */
  readonly #helpers = new Set<string>();
  #uses = new LastUses();
  /** Images by any of their names, and containers whose image and volumes must still be asked for. */
  #images = new LastUses();
  #containers = new LastUses();

  get isEmpty(): boolean {
    return this.#uses.size + this.#images.size + this.#containers.size === 0;
  }

  /** `at` is the event's time by bosn's clock. */
  add({ type, action, id, attributes }: EngineEvent, at: number): void {
    if (type === "image" && IMAGE_ACTIONS.includes(action)) this.#images.add(id, at);
    if (type === "container") this.#addOfContainer(action, id, attributes, at);
    if ((type !== "volume" && type !== "network") || !["create", "mount", "connect"].includes(action)) return;
    if (attributes.container === undefined || !this.#helpers.has(attributes.container)) {
      this.#uses.add(resourceKey(type, id), at);
    }
  }

  #addOfContainer(action: string, id: string, attributes: EngineEvent["attributes"], at: number): void {
    if (REMOVALS.includes(action)) {
      this.#helpers.delete(id);
      return void this.#containers.delete(id);
    }
    const container = {
      kind: "container",
      names: attributes.name ? [attributes.name] : [],
      labels: attributes,
    } as const;
    if (isHelper(container)) return void this.#helpers.add(id);
    const isExec = action.startsWith("exec_");
    // Any other container is in use for as long as it runs, and its execs may be health checks. A sandbox has none.
    if (isRunByBosn(container) ? !isExec || isOwnExecAction(action) : isExec) return;
    this.#uses.add(resourceKey("container", id), at);
    if (attributes.image) this.#images.add(attributes.image, at);
    if (isExec || ENDINGS.includes(action) || COPIES.includes(action)) this.#containers.add(id, at);
  }

  /** Returns the uses since the last call. */
  async take(objects: Pick<Objects, "image" | "container">): Promise<LastUses> {
    const [uses, images, containers] = [this.#uses, this.#images, this.#containers];
    [this.#uses, this.#images, this.#containers] = [new LastUses(), new LastUses(), new LastUses()];
    for (const [name, at] of images) {
      const id = /^sha256:[0-9a-f]{64}$/.test(name)
        ? name
        : (await objects.image(name).catch(ignoring("engine.refused")))?.id;
      if (id !== undefined) uses.add(resourceKey("image", id), at);
    }
    for (const [id, at] of containers) {
      const container = await objects.container(id);
      if (container) uses.addContainer(container, at);
    }
    return uses;
  }
}
