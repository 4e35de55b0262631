// Judges what bosn does to Docker clients' objects, by the calls that they made. It never reads the registry.
import { HOUR } from "../../src/base/clock.ts";
import { COMPOSE_PROJECT } from "../../src/model/labels.ts";
import type { Thing } from "./model_engine.ts";
import { PACKAGES_VOLUME } from "./model_objects.ts";
import { label, nameOf } from "./oracle.ts";
import type { Workspace, World } from "./world.ts";

/** One request through the door. */
export interface DoorCall {
  readonly workspace: Workspace;
  readonly prunes: boolean;
  /** The volumes that it asks for by name. */
  readonly names: readonly string[];
  /** Its place among all calls and `done`s. */
  readonly order: number;
  readonly startedAt: number;
  readonly made: Thing[];
  /** What it reached in the engine, and whether a main checkout keeps that as data. */
  readonly used: Map<Thing, boolean>;
  /** The engine failed it, the daemon died, or something that it needs went first. */
  disturbed: boolean;
  /** What it relies on and cannot hold, such as the containers that it inspects after the engine has answered. */
  readonly needs: Thing[];
}

/** A use that the door has certainly heard of. */
interface Claim {
  readonly call: DoorCall;
  readonly keeps: boolean;
}

/** Shorter than any clock of a client's object. */
const WARM_MS = HOUR;

export class DoorOracle {
  readonly #calls = new Set<DoorCall>();
  readonly #claims = new Map<Thing, Claim[]>();
  readonly #makers = new Map<Thing, DoorCall>();
  /** Since when the door has certainly had a record of it. A use before that may go unnoticed. */
  readonly #recordedAt = new Map<Thing, number>();
  readonly #projects = new Map<Thing, string>();
  /** Things and projects that a main checkout has reached, even by a call that failed. */
  readonly #mayBeKept = new Set<Thing | string>();
  /** bosn rightly began to remove these, so it may finish whatever has happened since. */
  readonly #condemned = new Set<Thing>();
  readonly #onceCondemned = new Set<Thing>();
  readonly #doneAt = new Map<Workspace, number>();
  readonly #goneAt = new Map<Workspace, number>();
  #order = 0;

  constructor(readonly world: World) {}

  begin(workspace: Workspace, prunes: boolean, names: readonly string[]) {
    const when = { order: ++this.#order, startedAt: this.world.livedTime };
    const call: DoorCall = {
      workspace,
      prunes,
      names,
      ...when,
      made: [],
      used: new Map(),
      disturbed: false,
      needs: [],
    };
    this.#calls.add(call);
    for (const volume of names.flatMap((name) => this.world.engine.find("volume", name) ?? [])) {
      this.reached(call, volume);
    }
    return call;
  }

  /** Its labels, if it has any, say whose it is from this moment. */
  made(call: DoorCall, thing: Thing, isData: boolean, project = thing.labels[COMPOSE_PROJECT]) {
    call.made.push(thing);

    this.#makers.set(thing, call);
    if (project) this.#projects.set(thing, project);
    this.#claims.set(thing, [{ call, keeps: isData && !call.workspace.linked }]);
    this.used(call, thing, isData);
    for (const other of this.#calls) if (other.names.includes(thing.id)) this.reached(other, thing);
  }

  used(call: DoorCall, thing: Thing, isData: boolean) {
    call.used.set(thing, isData);
    if (isData && !call.workspace.linked) this.#mayBeKept.add(this.#projects.get(thing) ?? thing);
    if (thing.kind === "volume" && thing.damaged && !call.disturbed) {
      this.world.journal.violation(`a client was given the half-deleted ${nameOf(thing)}`);
    }
  }

  /** A main checkout has listed the project, which is how Compose finds it running. */
  listed(project: string) {
    this.#mayBeKept.add(project);
  }

  /** A call that fails later may still have recorded a use of what it named or looked at. */
  reached(call: DoorCall, thing: Thing) {
    // No lease can hold a volume that has no record yet.
    const isNew = thing.maker === "client" && (this.#recordedAt.get(thing) ?? Infinity) > call.order;
    if (isNew && call.names.includes(thing.id) && !call.made.includes(thing)) call.needs.push(thing);
    if (call.workspace.linked || call.prunes) return;
    const project = thing.labels[COMPOSE_PROJECT] ?? this.#projects.get(thing);
    for (const one of [thing, ...thing.mounts ?? []]) this.#mayBeKept.add(this.#projects.get(one) ?? one);
    if (project) this.#mayBeKept.add(project);
  }

  end(call: DoorCall, succeeded: boolean) {
    const { engine } = this.world;
    this.#calls.delete(call);
    call.disturbed ||= call.needs.some((thing) => !engine.things.has(thing));
    if (call.disturbed) return;
    for (const thing of call.made) this.#recordedAt.set(thing, ++this.#order);
    if (!succeeded) return;
    const isKnown = (thing: Thing) =>
      call.made.includes(thing) || (this.#recordedAt.get(thing) ?? Infinity) < call.order ||
      (call.used.has(thing) && this.#isProvable(thing) && this.#makers.has(thing));
    for (const [thing, isData] of call.used) {
      if (!isKnown(thing)) continue;
      if (thing.kind === "container") this.#condemned.delete(thing);
      const reached = isData ? [thing, ...this.#fellowsOf(thing).filter(isKnown)] : [thing];
      for (const one of reached) this.#claims.get(one)?.push({ call, keeps: isData && !call.workspace.linked });
    }
    // A project is kept as a whole, whoever adds to it.
    for (const thing of call.made.filter(({ kind }) => kind !== "network")) {
      const earlier = this.#fellowsOf(thing).filter((one) => isKnown(one) && !one.anonymous)
        .flatMap((one) => this.#claims.get(one) ?? []);
      this.#claims.get(thing)?.push(...new Set(earlier.filter((one) => one.keeps && one.call.order < call.order)));
    }
  }

  done(workspace: Workspace) {
    this.#doneAt.set(workspace, ++this.#order);
  }

  deleted(workspace: Workspace) {
    this.#goneAt.set(workspace, ++this.#order);
  }

  crashed() {
    for (const call of this.#calls) call.disturbed = true;
    this.#calls.clear();
  }

  /** Labels and markers tell of the maker and of those who keep it. Other uses were only in the database. */
  databaseLost() {
    this.#condemned.clear();
    for (const [thing, claims] of this.#claims) {
      const isLabelled = (one: Claim) => one.call === this.#makers.get(thing);
      this.#claims.set(thing, claims.filter((one) => isLabelled(one) || (one.keeps && !this.#isDone(one))));
      // The labels of a container that is not Compose's do not spell out its workspace.
      const isOpaque = thing.kind === "container" && !(COMPOSE_PROJECT in thing.labels);
      if (!this.#namesItsImage(thing) || thing.anonymous || isOpaque) {
        this.#recordedAt.delete(thing);
        this.world.oracle.untraceable.add(thing);
      }
    }
  }

  /** With its marker and the database both gone, nothing says that a workspace kept another's object. */
  markerLost(workspace: string | undefined) {
    for (const [thing, claims] of this.#claims) {
      const isLost = ({ call }: Claim) => call.workspace.path === workspace && call !== this.#makers.get(thing);
      this.#claims.set(thing, claims.filter((one) => !isLost(one)));
    }
  }

  condemn(thing: Thing) {
    this.#condemned.add(thing);
    this.#onceCondemned.add(thing);
  }

  /** The engine refused, and bosn heard it. */
  spare(thing: Thing) {
    this.#condemned.delete(thing);
  }

  /** `call` is the one in whose course bosn stops or removes it. */
  objection(verb: "stop" | "remove", thing: Thing, call: DoorCall | undefined) {
    if (this.#condemned.has(thing)) return undefined;
    // A create that failed takes back the volumes that it made.
    const all = (this.#claims.get(thing) ?? []).filter((one) => one.call !== call || !call.made.includes(thing));
    const open = all.filter((one) => !this.#isDone(one));
    // A prune of anonymous volumes is the user's own word, like `rm`.
    const isAskedFor = call?.prunes && thing.anonymous;
    const keeper = (call?.prunes ? all : open).find(({ keeps }) => keeps && thing.kind !== "network" && !isAskedFor);
    if (keeper) return `kept by ${keeper.call.workspace.path}`;
    if (verb === "remove" && this.lacksArchive(thing, call)) return "data, and has no archive";
    const isDeleted = ({ call: { workspace, order } }: Claim) =>
      !workspace.exists || (this.#goneAt.get(workspace) ?? 0) > order;
    if (call?.prunes) {
      const other = open.find((one) => one.call.workspace !== call.workspace && !(isAskedFor && isDeleted(one)));
      return other ? `used by ${other.call.workspace.path}, and not the pruner's alone` : undefined;
    }
    const { livedTime, roomy } = this.world;
    for (const { call: { workspace, startedAt } } of open.filter((one) => !isDeleted(one))) {
      if (verb === "stop") return `running for ${workspace.path}`;
      if (!this.#mayBeCache(thing)) return `the data of ${workspace.path}`;
      if (roomy && livedTime - startedAt < WARM_MS && !this.#onceCondemned.has(thing)) {
        return `warm for ${workspace.path}`;
      }
    }
  }

  /** Only a volume of downloaded packages, and a network that Compose makes again, hold nothing of the user's. */
  #mayBeCache({ kind, id, labels }: Thing) {
    return kind === "network" ? COMPOSE_PROJECT in labels : id === PACKAGES_VOLUME;
  }

  /** Whether it may hold a client's data, and is about to go without a copy in the trash. */
  lacksArchive(thing: Thing, call: DoorCall | undefined) {
    const maker = this.#makers.get(thing);
    const isMains = this.#claims.get(thing)?.some((one) => one.keeps && one.call === maker);
    const isData = maker !== undefined && (isMains || !this.#mayBeCache(thing));
    const wasThere = (this.#recordedAt.get(thing) ?? Infinity) < (call?.order ?? Infinity);
    return isData && wasThere && !thing.archives && !this.#condemned.has(thing);
  }

  mayBeKept(thing: Thing) {
    return this.#mayBeKept.has(thing) || this.#mayBeKept.has(this.#projects.get(thing) ?? "");
  }

  /**
   * What labels cannot prove is ours only by the record that follows its creation, so a disturbed call loses it: an
   * anonymous volume, a named one that the engine made unasked, and a container whose image could not be inspected.
   */
  wasNeverRecorded(thing: Thing) {
    return !this.#isProvable(thing) && this.#makers.get(thing)?.disturbed === true;
  }

  #isProvable(thing: Thing) {
    return label(thing.labels, "registry") !== undefined && this.#namesItsImage(thing);
  }

  #namesItsImage({ kind, labels, image }: Thing) {
    return kind !== "container" || label(labels, "generation") === image?.id;
  }

  #isDone({ call }: Claim) {
    return (this.#doneAt.get(call.workspace) ?? 0) > call.order;
  }

  #fellowsOf(thing: Thing) {
    const project = this.#projects.get(thing);
    return [...this.world.engine.things].filter((one) =>
      project && one !== thing && this.#projects.get(one) === project
    );
  }
}
