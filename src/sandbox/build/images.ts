// Finds, pulls or builds the image of a stack.
import { SECOND } from "../../base/clock.ts";
import { BosnError } from "../../base/errors.ts";
import type { BuildCache } from "../../cleanup/buildcache/build_cache.ts";
import type { BuildInputs, ImageRef } from "../digest/inputs.ts";
import { buildImage } from "../../engine/build.ts";
import { proxyVariables } from "../../engine/docker_config.ts";
import type { Engine } from "../../engine/engine.ts";
import type { ImageDetails } from "../../engine/objects.ts";
import { pullImage } from "../../engine/pull/pull.ts";
import { familiarName, parseReference } from "../../engine/pull/reference.ts";
import type { BuildSource, Stack } from "../../config/manifest/stack.ts";
import { bosnLabelsOf, isOwnedBy } from "../../model/labels.ts";
import { newResource, resourceKey } from "../../model/resource.ts";
import type { Host } from "../../base/platform/host.ts";
import type { Policy } from "../../config/policy/policy_keys.ts";
import { knownImages, recordBuildCost, recordPull } from "../../store/images.ts";
import type { Lease, Obtained } from "../../store/lease.ts";
import { confirmObject } from "../../store/rows.ts";
import type { ResourceStore } from "../../store/store.ts";
import { buildxArguments } from "./buildx_arguments.ts";
import { contextTar } from "./context_tar.ts";
import type { Job, JobRequest, Watcher } from "./job.ts";
import type { JobQueue } from "./job_queue.ts";

export interface BuildDeps {
  readonly jobs: Pick<JobQueue, "submit">;
  readonly buildCache: Pick<BuildCache, "watch">;
  /** Makes room if it can, and throws `disk.exhausted` if there is none for a build or pull. */
  readonly requireFreeSpace: () => Promise<void>;
}

/** The request that needs an image. */
export interface Requester {
  readonly lease: Lease;
  readonly host: Host;
  readonly policy: Policy;
  readonly watcher: Watcher;
}

export interface BuildSpec {
  readonly stack: Stack;
  readonly source: BuildSource;
  readonly inputs: BuildInputs;
  readonly generation: string;
  /** One line on why it has to be built. */
  readonly cause: () => Promise<string>;
  /** Whether the files still have this generation. */
  readonly isCurrent: () => Promise<boolean>;
}

/** An image that comes from a registry: the local one, or else a fresh pull. */
export async function externalImage(deps: BuildDeps, requester: Requester, ref: ImageRef): Promise<ImageDetails> {
  const { engine, registry } = requester.lease.store;
  if (!parseReference(ref.reference)) {
    throw new BosnError(
      "image.not_found",
      `"${ref.reference}" is not an image name.`,
      "Write it as in alpine:3.20, in lower case.",
    );
  }
  const { forgotten } = registry.resources;
  let image = await engine.objects.recall(
    `for ${ref.platform} ${ref.reference}`,
    () => engine.objects.imageFor(ref.reference, ref.platform),
  );
  if (!image) {
    const product = [familiarName(ref.reference), ref.platform].join(" ").trim();
    await runJob(deps, requester, { kind: "pull", product, work: (job) => pull(requester, ref, job) });
    // An older engine with the containerd store describes only its own platform's image.
    image = await engine.objects.imageFor(ref.reference, ref.platform) ??
      {
        ...await requireImage(engine, ref.reference),
        chosenPlatform: engine.info.containerdStore ? ref.platform : undefined,
      };
  }
  return await holdExternal(requester.lease, image.id, forgotten) ? image : await externalImage(deps, requester, ref);
}

/** False if a pass removed the image after it was found. */
async function holdExternal(lease: Lease, id: string, forgottenBefore: number): Promise<boolean> {
  const { store, store: { engine } } = lease;
  const key = resourceKey("image", id);
  using _lock = await store.locks.acquire(key);
  const pulledByUs = store.registry.resources.get(key);
  const inDoubt = pulledByUs ? pulledByUs.state !== "live" : store.registry.resources.forgotten !== forgottenBefore;
  if (inDoubt && !await engine.objects.image(id)) return false;
  if (pulledByUs) {
    lease.claim(pulledByUs);
    confirmObject(store.registry, key, id);
  }
  return true;
}

async function pull({ lease, host }: Requester, ref: ImageRef, job: Job): Promise<void> {
  const { engine } = lease.store;
  const before = await knownImages(lease.store);
  await pullImage(engine.api, { ...ref, host, signal: job.signal, onEvent: (event) => job.emit(event) });
  const { id } = await requireImage(engine, ref.reference);
  await recordPull(lease, before, { id, tag: familiarName(ref.reference), fetched: true, origin: "manifest" });
}

function imageTag(stack: string, generation: string): string {
  const repository = stack.toLowerCase().replace(/[^a-z0-9]{2,}/g, "-").replace(/^[^a-z0-9]|[^a-z0-9]$/g, "") ||
    "stack";
  return `bosn/${repository}:${generation.slice("sha256:".length).slice(0, 16)}`;
}

/** The image of a generation, built unless it exists. Every workspace with that generation shares it. */
export async function builtImage(deps: BuildDeps, requester: Requester, spec: BuildSpec): Promise<ImageDetails> {
  const { store, store: { engine } } = requester.lease;
  const { stack, generation } = spec;
  const claim = await requester.lease.obtain<ImageDetails>({
    resource: newResource("built", imageTag(stack.name, generation), generation, { scope: "spec" }),
    find: async (tag) =>
      await engine.objects.recall(`tag ${tag}`, () => engine.objects.image(tag)) ?? await untagged(store, tag),
  });
  if (claim.object) return claim.object;
  await runJob(deps, requester, {
    kind: "build",
    product: claim.name,
    work: (job) => build(deps, requester, spec, claim, job),
  });
  return await requireImage(engine, store.registry.resources.get(claim.key)?.engineId ?? claim.name);
}

/** Our image after someone took its tag away, which would otherwise be built again and lost track of. */
async function untagged({ engine, registry }: ResourceStore, tag: string): Promise<ImageDetails | undefined> {
  const id = registry.resources.get(resourceKey("image", tag))?.engineId;
  const image = id ? await engine.objects.image(id) : undefined;
  return image && bosnLabelsOf(image.labels)?.name === tag ? { ...image, names: [tag] } : undefined;
}

async function build(
  { buildCache }: BuildDeps,
  { lease, host }: Requester,
  { stack, source, inputs, cause, isCurrent }: BuildSpec,
  { key, name, labels }: Obtained<ImageDetails>,
  job: Job,
): Promise<void> {
  const { store, store: { engine } } = lease;
  // Two queues can each have had this product pending. The second finds it done.
  using _lock = await store.locks.acquire(`build ${key}`);
  if (store.registry.resources.get(key)?.state === "live") return;
  // The row can lag behind the engine, and a second build would leave the first untagged and untraceable.
  const made = await engine.objects.image(name);
  if (made && isOwnedBy(store.registry.id, made)) return confirmObject(store.registry, key, made.id);
  const buildx = buildxArguments(source, host.env);
  job.emit({ type: "note", text: `building ${stack.name} (job ${job.id}): ${await cause()}` });
  const buildId = `bosn-${store.registry.id.slice(0, 8)}-${job.id}`;
  const watch = await buildCache.watch({
    imageKey: key,
    builder: { ...lease.owner, requestId: lease.requestId },
    buildId,
  });
  const startedAt = store.clock.now();
  let outcome: "built" | "failed" = "failed";
  try {
    const { imageId } = await buildImage(engine.api, {
      context: contextTar(inputs),
      tag: name,
      labels,
      // Builders leave these out of their cache keys and of the image, and the digest never sees them.
      buildArgs: { ...proxyVariables(host), ...source.buildArgs },
      target: source.target,
      platform: stack.platform,
      buildx,
      buildId,
      host,
      signal: job.signal,
      onEvent: (event) => {
        watch.observe(event);
        job.emit(event);
      },
    });
    await store.pause("built");
    // buildx reads the files itself, so only a second look shows that it built what was hashed.
    const stale = buildx && !await isCurrent() && await engine.objects.image(imageId);
    if (stale) {
      await store.remover.removeAsSeen(stale, { by: "incomplete" });
      throw new BosnError("context.changed", "A file changed during the build.", "Run the command again.");
    }
    confirmObject(store.registry, key, imageId);
    recordBuildCost(lease, key, startedAt);
    outcome = "built";
  } finally {
    await watch.finish(outcome);
  }
}

export function runJob(
  { jobs, requireFreeSpace }: BuildDeps,
  { lease, policy, watcher }: Requester,
  { kind, product, work }: Pick<JobRequest, "kind" | "product" | "work">,
): Promise<void> {
  const silenceMs = policy.build_ttl_seconds * SECOND;
  return jobs.submit({
    ...lease.owner,
    workspace: lease.workspace.directory,
    kind,
    product,
    silenceMs,
    work: (job) => requireFreeSpace().then(() => work(job)),
  })
    .follow(watcher);
}

async function requireImage(engine: Engine, reference: string): Promise<ImageDetails> {
  const image = await engine.objects.image(reference);
  if (image) return image;
  throw new BosnError("image.not_found", `${reference} was removed as soon as it arrived.`, "Run the command again.");
}
