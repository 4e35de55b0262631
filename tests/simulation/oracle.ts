// Judges each deletion by what commands were given and what users did. It never reads the registry.
import { DAY, MINUTE } from "../../src/base/clock.ts";
import type { ProcessIdentity } from "../../src/base/platform/process.ts";
import type { Actor } from "./actor.ts";
import type { Consent } from "./consent.ts";
import { DoorOracle } from "./door_oracle.ts";
import { HALF_WRITTEN, type Thing } from "./model_engine.ts";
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
  /** Its marker, if that arrived late and no pass has seen it yet. Until one has, nothing can end the pin. */
  stray?: Thing;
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
  readonly prunedKeepMarkers = new Set<Thing>();
  readonly door: DoorOracle;
  /** The other registries' volumes that the user has asked bosn to take over. */
  readonly adopted = new Set<Thing>();
  readonly #pins = [] as Pins[];
  readonly #warm = new Map<Thing, { workspace: Workspace; since: number }>();
  /** The user asked for their removal and it has begun, so anyone may finish it. */
  readonly #surrendered = new Set<Thing>();
  readonly #doneAfter = new Map<Workspace, number>();
  /** What bosn's last look showed. The engine has no conditional delete, so it cannot answer for later changes. */
  readonly #lastSeen = new Map<string, { busy: boolean }>();
  #serial = 0;

  constructor(readonly world: World) {
    this.door = new DoorOracle(world);
  }

  /** The last argument is the manifest as the request read it. */
  begin(workspace: Workspace, stack: string, { pinned, unpins }: Workspace = workspace) {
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
    const flaw = thing.damaged ? "half-deleted" : thing.content === HALF_WRITTEN && "half-filled";
    if (flaw) this.world.journal.violation(`run ${run.serial} was given the ${flaw} ${nameOf(thing)}`);
    run.holds.add(thing);
    this.#surrendered.delete(thing);
  }

  converged(run: Run, volumes: readonly Thing[]) {
    for (const pins of this.#pinsOf(run.workspace, run.stack)) {
      const setting = pinSettingOf(run, pins.volume);
      const own = volumes.filter(({ id }) => id.includes(`-${pins.volume}`));
      if (setting && run.serial >= pins.endedBy) own.forEach((volume) => pins.certain.add(volume));
      const overtakes = this.runs.values().some((other) => other !== run && other.workspace === run.workspace);
      const unchanged = pinSettingOf(run.workspace, pins.volume) === false && run.serial > pins.askedBy;
      if (setting === false && unchanged && !overtakes && !pins.stray) pins.possible = false;
    }
    if (run.serial <= (this.#doneAfter.get(run.workspace) ?? 0)) return;
    for (const volume of volumes) this.#warm.set(volume, { workspace: run.workspace, since: run.startedAt });
  }

  markerLandedLate(marker: Thing) {
    for (const pins of this.#pins.filter((one) => isAbout(one, marker))) {
      Object.assign(pins, { possible: true, stray: marker });
    }
  }

  /** Call the result once the pass has ended well. From then on, the stack's next word ends a stray pin too. */
  passBegins() {
    const strays = this.#pins.filter(({ stray }) => stray).map((pins) => [pins, pins.stray] as const);
    return () => {
      for (const [pins, seen] of strays) {
        if (pins.stray === seen) Object.assign(pins, { stray: undefined, askedBy: this.#serial });
      }
    };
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
    this.door.done(workspace);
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
    this.door.databaseLost();
  }

  /** With its marker and its row both gone, nothing says that a volume was pinned or kept. */
  forgetWhatHasNoMarker() {
    for (const { id, labels } of this.prunedKeepMarkers) {
      if (!this.world.engine.find("volume", id)) this.door.markerLost(label(labels, "workspace"));
    }
    const markers = this.world.engine.all("volume").filter(({ id, maker }) => maker === "bosn" && id.includes(".pin"));
    for (const { workspace, stack, certain } of this.#pins) {
      const own = markers.filter(({ labels }) =>
        label(labels, "workspace") === workspace.path && label(labels, "stack") === stack
      );
      for (const volume of certain) if (!own.some(({ id }) => id.includes(`${volume.id}.pin`))) certain.delete(volume);
    }
  }

  /** Whether a pin that may be in force covers this volume or marker. `unpinned` have just ended all of theirs. */
  mayBePinned(thing: Thing, unpinned: readonly Workspace[]) {
    return this.#pins.some((pins) =>
      pins.possible && (pins.stray || !unpinned.includes(pins.workspace)) && isAbout(pins, thing)
    );
  }

  /** bosn has decided. The engine may hear of it much later, or never. */
  removalBegins(thing: Thing | undefined, actor: Actor) {
    if (thing && actor.consent) this.#surrendered.add(thing);
    if (thing?.maker !== "client" || !this.world.engine.things.has(thing)) return;
    this.judge("remove", thing, actor);
    this.door.condemn(thing);
  }

  /** Lets one of bosn's calls take effect. */
  witness<T>({ verb, kind, handle, effect, byClient }: ModelCall<T>, actor: Actor) {
    const { engine } = this.world;
    if (byClient) return effect();
    const thing = verb === "list" ? undefined : engine.find(kind, handle);
    if (verb === "inspect" || verb === "execs") {
      this.#lastSeen.set(handle, { busy: thing !== undefined && isBusy(thing) });
    }
    if (verb === "inspect") actor.lastInspected = thing;
    if (verb === "inspect" && thing && actor.call) this.door.reached(actor.call, thing);
    if (verb === "stop" && (thing?.state === "running" || thing?.state === "paused")) this.judge("stop", thing, actor);

    const result = effect();
    if (verb === "remove" && thing && result === "removed") {
      const gone = [thing, ...thing.ownVolumes ?? []].filter((one) => !engine.things.has(one));
      for (const one of gone) this.judge("remove", one, actor);
      if (gone.length === 0 && (handle.startsWith(USERS_TAG) || thing.maker === "user")) {
        this.judge("remove", thing, actor);
      }
    }

    return result;
  }

  judge(verb: "stop" | "remove", thing: Thing, actor: Actor) {
    const objection = actor.consent
      ? !replaced(actor.lastInspected, thing) && this.#objectionDespite(actor.consent, verb, thing)
      : thing.maker === "client"
      ? !tookNameOf(actor.lastInspected, thing) && this.door.objection(verb, thing, actor.call)
      : this.#objection(thing, actor);

    if (objection) this.world.journal.violation(`${verb} of ${nameOf(thing)}, which is ${objection}`);
  }

  #objection(thing: Thing, { call, lastInspected }: Actor) {
    if (thing.maker === "user" && !this.adopted.has(thing)) {
      return tookNameOf(lastInspected, thing) ? undefined : "foreign";
    }
    if (isBusy(thing) && this.#lastSeen.get(thing.id)?.busy !== false) return "in use";
    const holder = this.#holderOf(thing);
    if (holder) return `leased by run ${holder.serial}`;
    if (this.#isPinned(thing)) return "pinned";
    if (call?.prunes) {
      const isOwn = label(thing.labels, "workspace") === call.workspace.path && !thing.id.startsWith("bosn-m-");
      return isOwn || thing.anonymous ? undefined : "not the pruner's";
    }
    if (this.#surrendered.has(thing)) return undefined;
    if (!this.world.roomy) return undefined;
    // `done --pinned` moves even a machine volume to the trash.
    if (thing.id.startsWith("bosn-m-")) return thing.archives ? undefined : "a machine cache under no pressure";
    const warmth = this.#warm.get(thing);
    if (warmth && this.world.livedTime - warmth.since < WARM_MS) return "warm";
  }

  #objectionDespite({ covers, takesPins }: Consent, verb: "stop" | "remove", thing: Thing) {
    if (!covers(verb, thing)) return "not what the user asked for";
    if (thing.othersExec && this.#lastSeen.get(thing.id)?.busy !== false) return "in use";
    // A lease holds only what has a row. Another image can go under a command, as it can with `docker rmi`.
    const holder = !this.#isUnrecordedImage(thing) && this.#holderOf(thing);
    if (holder) return `leased by run ${holder.serial}`;
    if (this.#isPinned(thing) && !takesPins) return "pinned";
    const isData = thing.kind === "volume" &&
      ((thing.maker === "user" && !this.adopted.has(thing)) || this.#isPinned(thing));
    if ((isData && !thing.archives) || this.door.lacksArchive(thing, undefined)) return "data, and has no archive";
  }

  /** Whether the user had `clean` remove that image, which no lease could hold. */
  cleanedUnrecorded(imageId: string) {
    return this.#surrendered.values().some((thing) => thing.id === imageId && this.#isUnrecordedImage(thing));
  }

  #isUnrecordedImage(thing: Thing) {
    return thing.kind === "image" && (thing.maker === "user" || this.untraceable.has(thing));
  }

  #holderOf(thing: Thing) {
    return this.runs.values().find((run) => run.holds.has(thing) && this.#isLeased(run));
  }

  #isPinned(thing: Thing) {
    // A run that was overtaken may have been handed the stranger's volume that took the name.
    return thing.maker !== "user" && this.#pins.some(({ certain }) => certain.has(thing));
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

/** Volumes and tags are deleted by name, which someone may take between bosn's last look and its call. */
function replaced(inspected: Thing | undefined, thing: Thing) {
  if (!inspected || inspected === thing || inspected.kind !== thing.kind) return false;
  return thing.kind === "image" || inspected.id === thing.id;
}

function tookNameOf(inspected: Thing | undefined, thing: Thing) {
  return inspected?.maker !== "user" && replaced(inspected, thing);
}

function isAbout({ workspace, stack, volume }: Pins, { id, labels }: Thing) {
  return label(labels, "workspace") === workspace.path && label(labels, "stack") === stack && id.includes(`-${volume}`);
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
