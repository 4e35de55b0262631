// Images are left unlabelled, so that they are the same as without the door. One is ours if the engine named it as
// the result of a client's request, and did not have it when that request began.
import { BosnError } from "../base/errors.ts";
import { randomHex } from "../base/text.ts";
import type { BuildWatch } from "../cleanup/buildcache/build_cache.ts";
import { StatusReader } from "../engine/buildkit/status.ts";
import { BuildahOutput } from "../engine/podman/buildah_output.ts";
import { familiarName, referenceOf } from "../engine/pull/reference.ts";
import { newResource, resourceKey, UNLABELLED } from "../model/resource.ts";
import { isWorktree } from "../store/registry/workspaces.ts";
import { type KnownImages, knownImages, recordBuildCost, recordPull, useImage } from "../store/images.ts";
import type { Lease } from "../store/lease.ts";
import type { Exchange } from "./exchange.ts";
import { movedBases } from "./isolation/names.ts";
import { objectAt, parseObject, textAt } from "./json_body.ts";
import { isNamedByCompose } from "./new_evidence.ts";
import { isKeeping } from "./owners.ts";
import { type DoorRequest, leaseFor, logErrors } from "./request.ts";

export async function pull(exchange: Exchange, request: DoorRequest): Promise<void> {
  const { api, objects } = request.store.engine;
  const name = exchange.query.get("fromImage");
  // An import cannot be fetched again, so it stays the user's.
  if (!name) return await exchange.splice(api.address);
  const reference = referenceOf(name, exchange.query.get("tag"));
  await request.guard.requireFreeSpace();
  using _writer = await request.writers.add((reason) => Promise.resolve(exchange.cancel(reason)));
  const before = await knownImages(request.store);
  using lease = leaseFor(request);
  let fetched = false;
  const onLine = (line: string): void => void (fetched ||= /Downloaded newer image|Download complete/.test(line));
  await exchange.follow(api.address, onLine, () =>
    logErrors(request, async () => {
      const image = await objects.image(reference);
      if (image) await recordPull(lease, before, { id: image.id, tag: reference, fetched, origin: "door" });
    }));
}

const BASE_STEP = /\] load metadata for (\S+)$/;

/** One build by a client, from before the engine hears of it until its cache is accounted for. */
export class ClientBuild {
  readonly #status = new StatusReader();
  /** The images that its Dockerfile starts from. */
  readonly bases = new Set<string>();
  #imageKey: string | undefined;

  private constructor(
    readonly request: DoorRequest,
    readonly lease: Lease,
    readonly before: KnownImages,
    readonly watch: BuildWatch,
    private readonly writer: Disposable,
  ) {}

  /** `stop` is how the disk guard ends it. Throws `disk.exhausted` if there is no room for a build. */
  static async begin(request: DoorRequest, stop: (reason: BosnError) => Promise<void>): Promise<ClientBuild> {
    await request.guard.requireFreeSpace();
    const before = await knownImages(request.store);
    const lease = leaseFor(request);
    const builder = { ...lease.owner, requestId: lease.requestId };
    const watch = await request.buildCache.watch({ imageKey: "", builder, buildId: `door-${randomHex(8)}` });
    return new ClientBuild(request, lease, before, watch, await request.writers.add(stop));
  }

  observe(statusResponse: Uint8Array): void {
    for (const event of this.#status.read(statusResponse)) {
      this.watch.observe(event);
      const base = event.type === "step" ? BASE_STEP.exec(event.name)?.[1] : undefined;
      if (base !== undefined) this.bases.add(base);
    }
  }

  /** `reused`: the builder found it in its cache, where anyone's build may just have put it. */
  async recordImage(
    id: string,
    tags: readonly string[],
    how: "made" | "reused" | "base" = "made",
    role: "result" | "step" = "result",
  ): Promise<void> {
    const { request, lease, before } = this;
    await logErrors(request, async () => {
      const image = await request.store.engine.objects.image(id);
      if (!image) return;
      const names = tags.map((tag) => familiarName(tag));
      const hadTags = before.tags.get(image.id);
      // Someone else has built the very same image. Only the tags that this build adds become bosn's.
      const addsTags = how !== "base" && hadTags !== undefined && names.some((tag) => !hadTags.includes(tag)) &&
        !request.store.registry.resources.keysByEngineId().has(resourceKey("image", image.id));
      if (how === "base" && !hadTags) {
        await recordPull(lease, before, {
          id: image.id,
          tag: image.names[0] ?? image.id,
          fetched: true,
          origin: "door",
        });
      } else if ((how === "made" && !hadTags) || addsTags) {
        const evidence = { disposable: lease.disposable || undefined, builtAs: "step" } as const;
        await lease.register(
          newResource("image", image.id, UNLABELLED, { origin: "door", proof: "id", evidence }),
          image.id,
        );
      }
      const taken = names.filter((tag) => !hadTags?.includes(tag) && this.#takeTag(tag, image.id));
      const row = await useImage(lease, image.id, taken, "image");
      this.#imageKey = row?.key;
      if (row && how === "made") recordBuildCost(lease, row.key, before.at);
      if (row?.purpose === "image" && how !== "base") {
        const isComposes = row.evidence.builtAs !== "user" &&
          isNamedByCompose(image.labels, [...row.tags, ...names], request);
        const inWorktree = isWorktree(request.caller.workspace) && row.evidence.builtIn !== "elsewhere";
        request.store.registry.resources.note(row.key, {
          builtIn: inWorktree ? "worktree" : "elsewhere",
          builtAs: role === "step" ? row.evidence.builtAs : isComposes ? "compose" : "user",
        });
      }
    });
  }

  /**
   * Records that the build has taken a tag from another image. Returns whether the tag may be removed with the new
   * image. A tag that named someone else's data may not, or the end of a worktree would leave the tag naming nothing.
   */
  #takeTag(tag: string, imageId: string): boolean {
    const { store, store: { registry: { resources } }, caller } = this.request;
    const [id, names = []] = this.before.tags.entries().find(([, tags]) => tags.includes(tag)) ?? [];
    if (id === undefined) return true;
    const row = resources.get(resourceKey("image", id));
    const former = { kind: "image", id, names, labels: {}, parentId: "" } as const;
    const wasCache = row !== undefined && (row.tags.includes(tag) || row.proof === "name") &&
      store.classifier().groundOf(row, former) !== undefined;
    if (row && id !== imageId) {
      resources.note(row.key, { tagsLostToBuilds: [...new Set([...row.evidence.tagsLostToBuilds ?? [], tag])] });
    }
    return wasCache || isKeeping(caller) || this.request.policy.door_data === "cache";
  }

  /** The cache of a build that gave no image of ours is kept as that of an attempt. */
  end(lastStatus: Promise<unknown> = Promise.resolve()): void {
    this.writer[Symbol.dispose]();
    const settle = async (): Promise<void> => {
      using _lease = this.lease;
      await lastStatus;
      for (const reference of this.bases) {
        const base = await this.request.store.engine.objects.image(familiarName(reference)).catch(() => undefined);
        if (base) await this.lease.use("image", base.id, ({ proof }) => proof === "id");
      }
      await this.watch.finish(this.#imageKey ? "built" : "failed", this.#imageKey);
    };
    this.request.inBackground(settle());
  }
}

/** This kind of build has its Dockerfile inside an archive, where the door cannot change a `FROM`. */
function sharedBase(tag: string): BosnError {
  return new BosnError(
    "compose.shared",
    `This build would start from another checkout's ${tag}.`,
    "Build with buildx, which is Docker's default, or list that tag under [compose] shared in bosn.toml.",
  );
}

/** POST /build, which serves both BuildKit and the classic builder. The latter makes an image of every step. */
export async function build(exchange: Exchange, request: DoorRequest): Promise<void> {
  const started = await ClientBuild.begin(request, (reason) => Promise.resolve(exchange.cancel(reason)));
  const moved = await movedBases(request).catch(() => []);
  const steps = new Map<string, "made" | "reused" | "base">();
  let next: "made" | "reused" | "base" = "made";
  let result = "";
  let failed = false;
  const buildah = request.store.engine.info.builder === "buildah" ? new BuildahOutput(Date.now) : undefined;
  const onLine = (line: string): void => {
    const frame = parseObject(line) ?? {};
    const text = textAt(frame, "stream");
    if (textAt(frame, "id") === "moby.buildkit.trace") started.observe(Uint8Array.fromBase64(textAt(frame, "aux")));
    for (const event of buildah?.read(text) ?? []) started.watch.observe(event);
    if (/^Step \d+\/\d+ : /.test(text)) next = /^\S+ \S+ : FROM /i.test(text) ? "base" : "made";
    const base = /^Step \d+\/\d+ : FROM (?:--\S+ )*(\S+)/i.exec(text)?.[1];
    const misread = moved.find(({ original }) =>
      [base, ...started.bases].some((one) => one && familiarName(one) === original)
    );
    if (misread) exchange.cancel(sharedBase(misread.original));
    if (text === " ---> Using cache\n") next = "reused";
    if (text.startsWith("--> Using cache ")) steps.set(text.slice("--> Using cache ".length).slice(0, 12), "reused");
    const step = /^ ---> ([0-9a-f]{12})\n$/.exec(text)?.[1];
    if (step && !steps.has(step)) steps.set(step, next);
    // A quiet build says nothing but the id.
    result = textAt(objectAt(frame, "aux"), "ID") || (/^(sha256:[0-9a-f]{64})\n$/.exec(text)?.[1] ?? result);
    failed ||= "errorDetail" in frame;
  };
  await exchange.follow(request.store.engine.api.address, onLine, async () => {
    for (const [id, how] of steps) await started.recordImage(id, [], how, "step");
    const how = steps.get(result.replace("sha256:", "").slice(0, 12));
    if (result && !failed) await started.recordImage(result, exchange.query.getAll("t"), how);
    started.end();
  });
}
