// An engine whose volumes are directories that can be renamed, and the shell scripts of src/store/volumes/files.ts.
import { hasCode } from "../../src/base/errors.ts";
import { isVault, type Labels, VAULT_LABEL } from "../../src/model/labels.ts";
import type { Archiver } from "../../src/store/trash/archiver.ts";
import { describeRemoval } from "../../src/store/trash/describe.ts";
import { finishEntry } from "../../src/store/trash/entries.ts";
import type { VolumeAccess } from "../../src/store/volumes/access.ts";
import type { Place, VolumeFiles } from "../../src/store/volumes/files.ts";
import type { FileFacts } from "../../src/store/volumes/stale_files.ts";
import { vaultName } from "../../src/store/volumes/vaults.ts";
import { HALF_WRITTEN, type Maker, ModelEngine, refusal, type Thing } from "./model_engine.ts";
import { modelArchiver } from "./model_services.ts";
import type { Wire } from "./wire.ts";

export const DATA_ROOT = "/var/lib/docker";
/** The key of the tree at a volume's root. A snapshot's vault has one tree for each of its directories. */
export const ROOT = "";
const FILE = "./file";

export class MovingEngine extends ModelEngine {
  /** The trees in each volume's directory. A volume is absent while its directory is moved out. */
  readonly directories = new WeakMap<Thing, Map<string, string>>();
  /** The vaults that were given an empty directory after their own had left. */
  readonly spent = new WeakSet<Thing>();
  #created = 0;

  constructor(readonly now: () => number) {
    super();
  }

  directoryOf(volume: string) {
    const thing = this.find("volume", volume);
    return thing && this.directories.get(thing);
  }

  /** Empty for a volume that has no files, or does not exist. */
  contentOf(volume: string) {
    return this.directoryOf(volume)?.get(ROOT) ?? "";
  }

  override createVolume(maker: Maker, name: string, labels: Labels) {
    const volume = super.createVolume(maker, name, labels);
    if (volume.layout) return volume;
    const createdAt = new Date(this.now() + ++this.#created).toISOString();
    volume.layout = { createdAt, driver: "local", mountpoint: `${DATA_ROOT}/volumes/${name}/_data` };
    this.directories.set(volume, new Map());
    return volume;
  }

  override start(id: string) {
    const { state, mounts = [] } = this.find("container", id) ?? {};
    if (state === "stopped" && mounts.some((one) => !this.directories.has(one))) throw refusal(500, "no such file");
    super.start(id);
  }

  override remove(kind: Thing["kind"], handle: string, withAnonymous?: boolean) {
    const thing = this.find(kind, handle);
    if (thing && isVault(thing) && !this.directories.has(thing)) throw refusal(500, "no such file");
    return super.remove(kind, handle, withAnonymous);
  }
}

/** With GNU's tools, a volume is first copied while its writers run. */
export function movingAccess({ send }: Wire, engine: MovingEngine, hasGnuTools: boolean): VolumeAccess {
  const script = <T>(handle: string, effect: () => T) => send({ verb: "script", kind: "volume", handle, effect });
  const look = <T>(handle: string, effect: () => T) => send({ verb: "read", kind: "volume", handle, effect });
  const directoryOf = (volume: string) => {
    const directory = engine.directoryOf(volume);
    if (!directory) throw new Error(`${volume}: no such directory`);
    return directory;
  };
  const read = ({ volume, directory = ROOT }: Place) => directoryOf(volume).get(directory);
  const write = ({ volume, directory = ROOT }: Place, tree: string | undefined) =>
    void (tree === undefined ? directoryOf(volume).delete(directory) : directoryOf(volume).set(directory, tree));
  const markIfSpent = (vault: string) =>
    script(vault, () => {
      const thing = engine.find("volume", vault);
      if (!thing || engine.directories.has(thing)) return;
      engine.spent.add(thing);
      engine.directories.set(thing, new Map());
    });
  /** In two steps, so that a fault or a crash can leave half of a tree. */
  const copy = async (from: Place, to: Place) => {
    await script(to.volume, () => write(to, read(from) && HALF_WRITTEN));
    await script(to.volume, () => write(to, read(from)));
  };

  const files: Partial<VolumeFiles> = {
    abilities: { hasGnuTools, seesProcesses: true },
    contentOf: (volume) =>
      look(volume, () => {
        const directory = engine.directoryOf(volume);
        if (!directory || engine.spent.has(engine.find("volume", volume)!)) return "missing";
        return directory.size > 0 ? "files" : "empty";
      }),
    async move(from, to) {
      const source = await script(from, () => {
        const [directory, source, target] = [
          directoryOf(from),
          engine.find("volume", from)!,
          engine.find("volume", to),
        ];
        if (!target || engine.directories.get(target)?.size) throw new Error(`${to}: missing, or not empty`);
        engine.directories.set(target, directory).delete(source);
        return source;
      });
      if (isVault(source)) await markIfSpent(from);
    },
    markIfSpent,
    copy,
    sizeOf: (place) => look(place.volume, () => directoryOf(place.volume).size),
    hasReflinks: () => Promise.resolve(false),
    now: () => Promise.resolve(engine.now() / 1000),
    busyFiles: () => Promise.resolve({ mapped: new Set(), openForWriting: new Set() }),
    describe: (place) => look(place.volume, () => [`1 ${read(place)}`]),
    list: (place) =>
      look(place.volume, () => {
        const tree = read(place);
        return new Map<string, FileFacts>(
          tree ? [[FILE, { type: "f", inode: "1", sizeAndTime: tree, changedAt: 0 }]] : [],
        );
      }),
    async update(from, to, update) {
      if (update.remove.includes(FILE)) await script(to.volume, () => write(to, undefined));
      if (update.copy.includes(FILE)) await copy(from, to);
    },
    [Symbol.asyncDispose]: () => Promise.resolve(),
  };
  const open = () => Promise.resolve(files as VolumeFiles);
  return { openForMoves: open, openForCopies: open };
}

/** For a volume whose move has failed. A copy in a vault stands for its archive, and a refused read is tried again. */
export function copyingArchiver(wire: Wire, engine: MovingEngine): Archiver {
  const others = modelArchiver(wire);
  return {
    ...others,
    async write(store, object, request) {
      if (object.kind !== "volume") return await others.write(store, object, request);
      const effect = () => {
        const vault = engine.createVolume("bosn", vaultName(request.id), { [VAULT_LABEL]: store.registry.id });
        engine.directories.set(vault, new Map(engine.directoryOf(object.id)));
      };
      const description = { ...describeRemoval(store, object, request), layout: "vault" } as const;
      return await wire.send({ verb: "read", kind: "volume", handle: object.id, effect }).then(
        () => finishEntry(store.trash.directory, request.id, description),
        (error) => hasCode(error, "engine.refused") ? this.write(store, object, request) : Promise.reject(error),
      );
    },
    delete: (store, entry) => entry.kind === "volume" ? store.trash.delete(entry) : others.delete(store, entry),
  };
}
