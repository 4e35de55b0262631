// The engine calls that move a volume's bytes. A tree is one string.
import { decode, encode } from "../../src/base/text.ts";
import type { Call } from "../../src/engine/api.ts";
import type { Labels } from "../../src/model/labels.ts";
import { HALF_WRITTEN, refusal } from "./model_engine.ts";
import type { ModelCall } from "./model_objects.ts";
import type { Wire } from "./wire.ts";

interface HolderBody {
  readonly Image: string;
  readonly HostConfig: { readonly Mounts: [{ Source: string; Target: string; VolumeOptions: { Labels: Labels } }] };
}

export function modelCopies({ world: { engine }, send }: Wire) {
  const volumesOf = (container: string) => {
    const mounts = engine.find("container", container)?.mounts;
    if (!mounts) throw refusal(404, `No such container: ${container}`);
    return mounts;
  };
  const inContainer = <T>(verb: ModelCall<T>["verb"], { path }: Call, effect: (handle: string) => T) => {
    const handle = path.split("/")[2] ?? "";
    return send({ verb, kind: "container", handle, effect: () => effect(handle) });
  };

  return {
    importImage({ query }: Call) {
      const pairs = String(query?.changes).matchAll(/(\S+)="(.*?)"/g).map(([, name, value]) => [name, value]);
      const [handle, labels] = [String(query?.repo), Object.fromEntries(pairs)];
      return send({ verb: "create", kind: "image", handle, effect: () => engine.build("bosn", handle, labels) });
    },

    createHolder({ query, json }: Call) {
      const { Image: imageId, HostConfig: { Mounts: [{ Source, Target, VolumeOptions }] } } = json as HolderBody;
      const mount = { type: "volume", source: Source, target: Target, labels: VolumeOptions.Labels } as const;
      const name = String(query?.name);
      const effect = () => {
        if (!engine.createContainer("bosn", { name, imageId, labels: {}, mounts: [mount] })) throw refusal(409, name);
      };
      return send({ verb: "create", kind: "container", handle: name, effect });
    },

    inspectHolder: (call: Call) => inContainer("read", call, volumesOf),

    async readArchive(call: Call) {
      const tree = await inContainer("read", call, (holder) => volumesOf(holder)[0]?.content);
      return { status: 200, chunks: () => [encode(tree ?? "")], [Symbol.dispose]() {} };
    },

    /** A tree arrives in two steps, so that a fault or a crash can leave half of it. */
    async writeArchive(call: Call) {
      const write = (text: string) =>
        inContainer("write", call, (holder) => void (volumesOf(holder)[0]!.content = text));
      const [tree] = await Array.fromAsync(call.body as AsyncIterable<Uint8Array>);
      await write(HALF_WRITTEN);
      await write(decode(tree!));
    },
  };
}
