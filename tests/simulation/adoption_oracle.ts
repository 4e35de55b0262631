// Holds that a volume which is being adopted always has one whole copy.
import { secondName } from "../../src/model/names.ts";
import type { Thing } from "./model_engine.ts";
import { label } from "./oracle.ts";
import { REGISTRY_ID, type World } from "./world.ts";

const STAGING_PREFIX = "bosn-transfer-";

/** A staging volume, one of its holders, or their image. */
export function isAdoptionHelper({ names }: Thing) {
  return names.some((name) => name.startsWith(STAGING_PREFIX));
}

export class AdoptionOracle {
  /** The volumes that the user asked to adopt. */
  readonly #sources = new Set<Thing>();
  /** The content of each that has not arrived yet, by name. */
  readonly #unfinished = new Map<string, string | undefined>();
  #pinnedStandIns: string[] = [];

  constructor(readonly world: World) {}

  asked(source: Thing) {
    this.#sources.add(source);
    if (!this.#unfinished.has(source.id)) this.#unfinished.set(source.id, source.content);
  }

  giveUp({ id }: Thing) {
    this.#unfinished.delete(id);
  }

  isSource(thing: Thing) {
    return this.#sources.has(thing);
  }

  /** Whether the user's word covers a volume of ours that stands in for an adopted one. */
  replaces({ id }: Thing) {
    return this.#sources.values().some((source) => id === source.id || id === secondName(source.id, REGISTRY_ID));
  }

  /** After each of bosn's calls. Once it has arrived, a volume is a cache like any other. */
  check() {
    const { engine, journal } = this.world;
    for (const [name, content] of this.#unfinished) {
      const copies = engine.all("volume").filter((one) => one.content === content && !one.damaged);
      const arrived = copies.some(({ id, maker }) => id === name && maker === "bosn") &&
        !copies.some(({ seal }) => seal);
      if (copies.length === 0) journal.violation(`the last whole copy of ${name} is gone`);
      else if (arrived) journal.count("adopted", name);
      if (arrived || copies.length === 0) this.#unfinished.delete(name);
    }
  }

  lastAttemptBegins() {
    const { engine, oracle } = this.world;
    const isPinned = (volume: Thing) =>
      oracle.mayBePinned(volume, []) || engine.all("volume").some(({ id }) => id.includes(`-${volume.id}.pin`));
    this.#pinnedStandIns = engine.all("volume").filter((one) => one.maker === "bosn" && isPinned(one)).map(({ id }) =>
      id
    );
  }

  /**
   * The sealed copy stays where only the user can choose: the name has a stranger's volume, a source that no longer
   * matches the copy, or a stand-in that is pinned.
   */
  awaitsUser(helper: Thing) {
    const { engine } = this.world;
    const staging = engine.find("volume", label(helper.labels, "relabel.staging") ?? "");
    if (!staging?.seal) return false;
    const { volume } = JSON.parse(label(staging.labels, "relabel.order") ?? "");
    if (this.#pinnedStandIns.some((id) => id === volume || id === secondName(volume, REGISTRY_ID))) return true;
    const named = engine.find("volume", volume);
    return named?.maker === "user" && (named.damaged === true || named.content !== staging.content);
  }
}
