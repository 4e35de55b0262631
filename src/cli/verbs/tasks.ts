import { BosnError } from "../../base/errors.ts";
import { defaultStack, loadManifest } from "../../manifest/manifest.ts";
import type { Manifest, Stack } from "../../manifest/stack.ts";
import { load } from "../../platform/load.ts";
import { Registry } from "../../registry/registry.ts";
import { lookUpWorkspace } from "../../scope/known_workspaces.ts";
import { requireManifest } from "../../scope/workspace.ts";
import type { Call } from "../call.ts";
import { table } from "../output.ts";

interface Readiness {
  readonly state: "ready" | "unregistered";
  readonly resources: number;
  readonly generations: readonly string[];
  readonly jobs: { readonly state: "unavailable"; readonly reason: string };
}

function readinessByStack(call: Call, { workspace }: Manifest): (stack: string) => Readiness {
  using registry = Registry.openForReading(call.paths);
  const { id } = lookUpWorkspace(registry, workspace);
  const doneRequestId = registry?.workspaces.get(id)?.cachesDoneRequestId;
  const uses = (registry?.uses.of(id) ?? []).flatMap((use) => {
    const resource = registry?.resources.get(use.resource);
    return resource?.state === "live" && resource.role !== "pin"
      ? [{ ...use, generation: resource.role === "pulled" ? null : resource.generation }]
      : [];
  });
  return (stack) => {
    const own = uses.filter((use) => use.stack === stack);
    const active = own.some(({ requestId }) => requestId > (doneRequestId ?? -1));
    return {
      state: active ? "ready" : "unregistered",
      resources: own.length,
      generations: [...new Set(own.flatMap((use) => [use.currentGeneration, use.generation]))].filter((digest) =>
        digest !== null
      ),
      jobs: { state: "unavailable", reason: "tasks does not ask the daemon; see `bosn jobs`" },
    };
  };
}

function sourceOf({ source }: Stack): { dockerfile: string | null; image: string | null } {
  return source.from === "image"
    ? { dockerfile: null, image: source.reference }
    : { dockerfile: source.dockerfile, image: null };
}

export async function main(call: Call): Promise<number> {
  const manifest = loadManifest(requireManifest(call.cwd, call.value("manifest")));
  const readiness = readinessByStack(call, manifest);
  const [stacks, tasks] = [[...manifest.stacks.values()], [...manifest.tasks.values()]];
  const isDefault = (stack: Stack): boolean => stack === defaultStack(manifest.stacks);
  // Only the JSON has digests, which can take a while on a big tree.
  const digests = call.has("json") ? await contentDigests(call, manifest) : [];

  const fields = {
    manifest: manifest.path,
    stacks: Object.fromEntries(stacks.map((stack, index) => [stack.name, {
      ...sourceOf(stack),
      family: stack.family ?? null,
      default: isDefault(stack),
      content_digest: digests[index],
      volumes: Object.fromEntries(stack.volumes.map(({ name, scope }) => [name, scope])),
      readiness: readiness(stack.name),
    }])),
    tasks: Object.fromEntries(tasks.map(({ name, stack, cmd }) => [name, { stack, cmd, readiness: readiness(stack) }])),
  };
  const taskRows = tasks.map(({ name, stack, cmd }) => [name, stack, cmd.trim().replace(/\s*\n[^]*/, " ...")]);
  const stackRows = stacks.map((stack) => {
    const { image, dockerfile } = sourceOf(stack);
    return [
      isDefault(stack) ? `${stack.name} (default)` : stack.name,
      image ?? dockerfile ?? "",
      readiness(stack.name).state,
    ];
  });
  return call.report(fields, () =>
    [
      tasks.length > 0 ? table([["TASK", "STACK", "COMMAND"], ...taskRows]) : `${manifest.path} declares no tasks.`,
      table([["STACK", "FROM", "STATE"], ...stackRows]),
    ].join("\n\n"));
}

async function contentDigests(call: Call, { workspace, stacks }: Manifest): Promise<string[]> {
  const digest = (await load<typeof import("../../views/offline_digest.ts")>("views/offline_digest.ts"))
    .offlineDigester(
      call.paths,
      workspace,
    );
  const digests: string[] = [];
  for (const stack of stacks.values()) {
    const { inputs } = await digest(stack).catch((error) => {
      if (!(error instanceof BosnError)) throw error;
      throw new BosnError(
        "manifest.digest_failed",
        `The stack "${stack.name}" has no digest: ${error.message}`,
        error.next,
      );
    });
    digests.push(inputs.contentDigest);
  }
  return digests;
}
