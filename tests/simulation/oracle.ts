// Judges each deletion by what commands were given and what users did. It never reads the registry.
import { DAY, MINUTE } from "../../src/base/clock.ts";
import type { ProcessIdentity } from "../../src/platform/process.ts";
import type { Thing } from "./model_engine.ts";
import type { ModelCall } from "./model_objects.ts";
import { pinSettingOf, type Workspace, type World } from "./world.ts";

/** One request, from its lease until its command has ended. */
export interface Run {
  readonly serial: number;
  readonly workspace: Workspace;
  readonly stack: string;
  readonly pinned: Workspace["pinned"];
  readonly unpins: boolean;
  readonly client: ProcessIdentity;
  readonly startedAt: number;
  readonly holds: Set<Thing>;
  /** Where its command runs. */
  container?: Thing;
  /** Its daemon no longer looks after it. */
  orphaned?: boolean;
  /** The engine refuses to signal it, so only the lapse of its lease frees what it holds. */
  unkillable?: boolean;
}

/** One stack's pin on its volume `data` or `cache`. */
interface Pins {
  readonly workspace: Workspace;
  readonly stack: string;
  readonly volume: string;
  /** Volumes that a request was told are pinned, and that nothing has unpinned since. */
  certain: Set<Thing>;
  /** The last request that may have ended it. */
  endedBy: number;
  /** Whether it may be in force, counting requests that were cut short. */
  possible: boolean;
  /** The last request that asked for it, and the lived time at which the manifest first lacked it. */
  askedBy: number;
  unlistedAt?: number;
}

export const USERS_TAG = "user/";
const LEASE_TTL_MS = 15 * MINUTE;
/** The shortest clock that a volume with data has. */
const WARM_MS = DAY;

export class Oracle {
  readonly runs = new Set<Run>();
  /** Things without labels whose only record was lost or never made. No design could take these back. */
  readonly untraceable = new Set<Thing>();
  /** A marker arrived late. It may pin until its stack next says otherwise. */
  strayPin = false;
  readonly #pins = [] as Pins[];
  readonly #warm = new Map<Thing, { workspace: Workspace; since: number }>();
  readonly #doneAfter = new Map<Workspace, number>();
  /** What bosn's last look showed. The engine has no conditional delete, so it cannot answer for later changes. */
  readonly #lastSeen = new Map<string, { thing: Thing | undefined; busy: boolean }>();
  #serial = 0;

  constructor(readonly world: World) {}

  begin(workspace: Workspace, stack: string) {
    const { pinned, unpins } = workspace;
    const [client, startedAt] = [this.world.spawn(), this.world.livedTime];
    const run: Run = { serial: ++this.#serial, workspace, stack, pinned, unpins, client, startedAt, holds: new Set() };
    for (const pins of this.#pinsOf(workspace, stack)) {
      const setting = pinSettingOf(run, pins.volume);
      if (setting === false) Object.assign(pins, { certain: new Set(), endedBy: run.serial });
      if (setting) Object.assign(pins, { possible: true, askedBy: run.serial });
    }
    this.runs.add(run);
    return run;
  }

  /** `thing` is what the engine had under the name when it answered the run. */
  handed(run: Run, thing: Thing | undefined) {
    if (!thing) return;
    if (thing.damaged) this.world.journal.violation(`run ${run.serial} was given the half-deleted ${nameOf(thing)}`);
    run.holds.add(thing);
  }

  converged(run: Run, volumes: readonly Thing[]) {
    for (const pins of this.#pinsOf(run.workspace, run.stack)) {
      const setting = pinSettingOf(run, pins.volume);
      const own = volumes.filter(({ id }) => id.includes(`-${pins.volume}`));
      if (setting && run.serial >= pins.endedBy) own.forEach((volume) => pins.certain.add(volume));
      const overtakes = this.runs.values().some((other) => other !== run && other.workspace === run.workspace);
      const unchanged = pinSettingOf(run.workspace, pins.volume) === false && run.serial > pins.askedBy;
      if (setting === false && unchanged && !overtakes) pins.possible = false;
    }
    if (run.serial <= (this.#doneAfter.get(run.workspace) ?? 0)) return;
    for (const volume of volumes) this.#warm.set(volume, { workspace: run.workspace, since: run.startedAt });
  }

  manifestEdited(workspace: Workspace) {
    for (const pins of ["built", "pulled"].flatMap((stack) => this.#pinsOf(workspace, stack))) {
      if (pinSettingOf(workspace, pins.volume)) Object.assign(pins, { possible: true, askedBy: this.#serial });
      else pins.unlistedAt ??= this.world.livedTime;
    }
  }

  done(workspace: Workspace, unpin: boolean) {
    const { livedTime, policy } = this.world;
    this.#doneAfter.set(workspace, this.#serial);
    for (const [thing, warmth] of this.#warm) if (warmth.workspace === workspace) this.#warm.delete(thing);
    for (const pins of this.#pins.filter((one) => one.workspace === workspace)) {
      const setting = workspace.exists ? pinSettingOf(workspace, pins.volume) : undefined;
      const lapsed = !setting && livedTime - (pins.unlistedAt ?? Infinity) >= policy.pin_grace * 1000;
      if (unpin || setting === false || lapsed) Object.assign(pins, { certain: new Set(), endedBy: this.#serial + 1 });
    }
  }

  databaseLost() {
    for (const thing of this.world.engine.things) {
      if (Object.keys(thing.labels).length === 0 || thing.names.length === 0) this.untraceable.add(thing);
      // That its removal had begun was known only to the database.
      if (thing.kind === "volume") thing.damaged = false;
    }
    // A marker that was not yet collected pins again.
    for (const pins of this.#pins.values()) pins.possible = true;
    this.runs.clear();
  }

  /** With its marker and its row both gone, nothing says that a volume was pinned. */
  forgetPinsWithoutMarkers() {
    const markers = this.world.engine.all("volume").filter(({ id, maker }) => maker === "bosn" && id.includes(".pin"));
    for (const { workspace, stack, certain } of this.#pins) {
      const own = markers.filter(({ labels }) =>
        label(labels, "workspace") === workspace.path && label(labels, "stack") === stack
      );
      for (const volume of certain) if (!own.some(({ id }) => id.includes(`${volume.id}.pin`))) certain.delete(volume);
    }
  }

  mayBePinned(workspace: Workspace) {
    return this.#pins.some((pins) => pins.possible && pins.workspace === workspace);
  }

  /** Lets one of bosn's calls take effect. */
  witness<T>({ verb, kind, handle, effect }: ModelCall<T>) {
    const { engine } = this.world;
    const thing = verb === "list" ? undefined : engine.find(kind, handle);
    if (verb === "inspect" || verb === "execs") {
      this.#lastSeen.set(handle, { thing, busy: thing !== undefined && isBusy(thing) });
    }
    if (verb === "stop" && thing?.state === "running") this.judge("stop", thing);
    const result = effect();
    if (verb === "remove" && thing && result === "removed") {
      const gone = [thing, ...thing.ownVolumes ?? []].filter((one) => !engine.things.has(one));
      for (const one of gone) this.judge("remove", one);
      if (gone.length === 0 && (handle.startsWith(USERS_TAG) || thing.maker === "user")) this.judge("remove", thing);
    }
    return result;
  }

  judge(verb: "stop" | "remove", thing: Thing) {
    const objection = this.#objection(thing);
    if (objection) this.world.journal.violation(`${verb} of ${nameOf(thing)}, which is ${objection}`);
  }

  #objection(thing: Thing) {
    const seen = this.#lastSeen.get(thing.id);
    const swappedSinceSeen = thing.kind === "volume" && seen?.thing !== thing && seen?.thing?.maker === "bosn";
    if (thing.maker === "user") return swappedSinceSeen ? undefined : "foreign";
    if (isBusy(thing) && seen?.busy !== false) return "in use";
    const holder = this.runs.values().find((run) => run.holds.has(thing) && this.#isLeased(run));
    if (holder) return `leased by run ${holder.serial}`;
    if (this.#pins.values().some(({ certain }) => certain.has(thing))) return "pinned";
    if (!this.world.roomy) return undefined;
    if (thing.id.startsWith("bosn-m-")) return "a machine cache under no pressure";
    const warmth = this.#warm.get(thing);
    if (warmth && this.world.livedTime - warmth.since < WARM_MS) return "warm";
  }

  #isLeased({ orphaned, client, startedAt, container }: Run) {
    if (!orphaned) return true;
    const clientLives = this.world.processes.get(client.pid) === client.startedAt;
    return container?.state === "running" && (clientLives || this.world.livedTime - startedAt < LEASE_TTL_MS);
  }

  #pinsOf(workspace: Workspace, stack: string) {
    const own = () => this.#pins.filter((pins) => pins.workspace === workspace && pins.stack === stack);
    for (const volume of own().length === 0 ? ["data", "cache"] : []) {
      this.#pins.push({ workspace, stack, volume, certain: new Set(), endedBy: 0, possible: false, askedBy: 0 });
    }
    return own();
  }
}

export function label(labels: Thing["labels"], name: string) {
  return labels[`com.zackees.bosn.${name}`];
}

export function isBusy({ othersExec, names, kind }: Thing) {
  return othersExec === true || (kind === "image" && names.some((name) => name.startsWith(USERS_TAG)));
}

export function nameOf({ kind, names, id }: Thing) {
  return `${kind} ${names[0] ?? `${id} (untagged)`}`;
}
