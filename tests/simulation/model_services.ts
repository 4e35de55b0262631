// Stand-ins for the disk, the digester, and the few engine calls that do not go through `Objects`.
import { hasCode } from "../../src/base/errors.ts";
import { sha256 } from "../../src/base/hash.ts";
import type { InputsOptions } from "../../src/sandbox/digest/inputs.ts";
import type { Call, EngineApi } from "../../src/engine/api.ts";
import { familiarName } from "../../src/engine/pull/reference.ts";
import type { Stack } from "../../src/config/manifest/stack.ts";
import type { Registry } from "../../src/store/registry/registry.ts";
import type { Archiver } from "../../src/store/trash/archiver.ts";
import type { Entry } from "../../src/store/trash/entries.ts";
import type { VolumeAccess } from "../../src/store/volumes/access.ts";
import type { Place, VolumeFiles } from "../../src/store/volumes/files.ts";
import { currentActor } from "./actor.ts";
import { modelCopies } from "./model_copies.ts";
import { type CreateBody, provideVolume } from "./model_door.ts";
import { refusal, type Thing } from "./model_engine.ts";
import type { Wire } from "./wire.ts";
import { DISK_BYTES } from "./world.ts";

const EMPTY_STREAM = { chunks: () => [], [Symbol.dispose]() {} };
const NO_USAGE = { LayersSize: 0, Images: [], Containers: [], Volumes: [] };

import { MEASUREMENT } from "../../src/store/registry/measurement.ts";

export function modelDisk(wire: Wire, registry: Registry) {
  const { world } = wire;
  return {
    isLocal: () => Promise.resolve(true),
    space: () => Promise.resolve({ engine: { freeBytes: world.freeBytes(), totalBytes: DISK_BYTES } }),
    leave() {},
    rest: () => Promise.resolve(),
    prepareToWatch: () => Promise.resolve(),
    releaseImages: () => Promise.resolve(),
    measureFiles: () => wire.wait(),
    async measureImages() {
      await wire.wait();
      const sizes = registry.resources.all().map(({ key, kind, name, engineId }) =>
        [key, world.engine.find(kind as "volume", engineId ?? name)?.bytes ?? null] as const
      );
      registry.resources.setSizes(new Map(sizes));
      if (world.policy.manage !== "engine") return;
      const otherBytes = Object.fromEntries(
        world.engine.things.values().map(({ kind, id, bytes }) => [`${kind}:${id}`, bytes]),
      );
      const noCache = { cacheGroups: [], ownCacheBytes: 0, unattributedCacheBytes: 0 };
      registry.set(MEASUREMENT, { at: world.wallTime, ...noCache, otherBytes, managedImageBytes: otherBytes });
    },
  };
}

/** An archive is a mark on the thing that it was read from. One that the engine fails is tried until it works. */
export function modelArchiver({ world: { engine }, send }: Wire): Archiver {
  const sources = new Map<Entry, Thing>();
  return {
    async write(store, volume, request) {
      const archive = { id: volume.id, name: volume.id } as Entry;
      const effect = () => {
        const thing = engine.find(volume.kind, volume.id);
        if (thing) sources.set(archive, thing).get(archive)!.archives = (thing.archives ?? 0) + 1;
        return archive;
      };
      return await send({ verb: "read", kind: volume.kind, handle: volume.id, effect })
        .catch((error) =>
          hasCode(error, "engine.refused") ? this.write(store, volume, request) : Promise.reject(error)
        );
    },
    delete(_store, archive) {
      const thing = sources.get(archive);
      if (thing) thing.archives!--;
      return Promise.resolve();
    },
    watchUse: () => Promise.resolve({ signal: new AbortController().signal, [Symbol.dispose]() {} }),
  };
}

/** An engine that allows no move. A copy is one step, and a tree is one string. */
export function modelVolumeAccess({ world: { engine }, send }: Wire): VolumeAccess {
  const copy = ({ volume: from }: Place, { volume: handle }: Place) => {
    const effect = () => {
      const [source, target] = [engine.find("volume", from), engine.find("volume", handle)];
      if (source && target) target.content = source.content;
    };
    return send({ verb: "write", kind: "volume", handle, effect });
  };
  const files = { abilities: { hasGnuTools: false }, copy, [Symbol.asyncDispose]: () => Promise.resolve() };
  return {
    openForMoves: () => Promise.resolve(undefined),
    openForCopies: () => Promise.resolve(files as unknown as VolumeFiles),
  };
}

/** The disk guard does not run in the model, whose passes are events. */
export function unwatchedWriters() {
  const nothing = () => Promise.resolve({ [Symbol.dispose]() {} });
  return {
    all: () => [],

    add: nothing,
    expect: nothing,
    notice() {},
    noticeFor: () => undefined,
    forgetHeld() {},
  };
}

export function modelDigester(wire: Wire) {
  return {
    async inputs({ name, source, env }: Stack, { imageFacts }: InputsOptions) {
      await wire.wait();
      const images = source.from === "image" ? [{ ...source, facts: await imageFacts(source) }] : [];
      return { contentDigest: `sha256:${sha256(`${name} ${env.CONTENT}`)}`, fingerprints: { images }, build: {} };
    },
    remember: () => Promise.resolve(),
    lastBuilt: () => Promise.resolve(undefined),
  };
}

export function modelApi(wire: Wire) {
  const { world, send } = wire;
  const { engine, oracle, journal, scheduler } = world;
  const copies = modelCopies(wire);
  return {
    address: { transport: "unix" },

    call(call: Call) {
      const { path, json } = call;
      if (path === "/volumes/create") return provideVolume(wire, currentActor().call!, json as CreateBody);
      if (path === "/images/create") return copies.importImage(call);
      if (path === "/containers/create") return copies.createHolder(call);
      return path.endsWith("/archive") ? copies.writeArchive(call) : copies.inspectHolder(call);
    },

    /** How a copy's exec ended, or a volume's driver. Containers have no times. */
    find(path: string) {
      if (path.startsWith("/containers/") || path.endsWith("/history")) return Promise.resolve(undefined);
      return Promise.resolve(path.startsWith("/exec/") ? { exitCode: 0 } : { driver: "local", options: {} });
    },

    /** Unless it copies or reads a log, a pull. */
    async open(call: Call) {
      const { path, query } = call;
      if (path.endsWith("/archive")) return await copies.readArchive(call);

      if (path.endsWith("/logs")) return EMPTY_STREAM;
      scheduler.realReads--;
      const handle = familiarName(`${query?.fromImage}:${query?.tag}`);
      const effect = () => {
        journal.count("pull");
        const isNew = !engine.find("image", handle);
        const image = engine.pull("bosn", handle);
        if (!isNew) return;
        world.write(image);
        // Until a command is given it, the daemon may have died before it could write the id down.
        oracle.untraceable.add(image);
      };
      await send({ verb: "create", kind: "image", handle, effect });
      return EMPTY_STREAM;
    },

    /** Disk usage, or the exec that kills a command. Having killed it, the model answers as for a container that has stopped. */
    json({ path, json }: Call) {
      if (path === "/system/df") return wire.wait().then(() => NO_USAGE);
      const { Cmd } = json as { Cmd: string[] };

      const effect = () => {
        const run = oracle.runs.values().find(({ serial }) => Cmd.includes(`run-${serial}`));
        if (run?.unkillable) throw refusal(500, "cannot fork");
        if (run && oracle.runs.delete(run)) journal.count("orphan killed", `run ${run.serial}`);
        throw refusal(409, "container is not running");
      };
      return send({ verb: "kill", kind: "container", handle: path.split("/")[2] ?? "", effect });
    },
  } as unknown as EngineApi;
}
