import * as v from "valibot";
import { decode } from "../../base/text.ts";
import type { EngineApi } from "../api.ts";
import type { BuildRequest } from "../build.ts";
import { familiarName, parseReference } from "../pull/reference.ts";

const SYNTAX_LINE = /^[ \t]*(?:#|\/\/)[ \t]*syntax[ \t]*=[ \t]*(\S+)/im;
const LocalImage = v.object({ Id: v.string(), RepoDigests: v.nullish(v.array(v.string()), []) });

/**
 * Frontend options that hold a `# syntax=` image to the local copy. With the containerd store BuildKit asks the
 * registry for it, whatever the resolve mode. Taking a mere comment for the directive does no harm.
 */
export async function pinFrontend(
  api: EngineApi,
  { context, buildArgs }: BuildRequest,
): Promise<Record<string, string>> {
  const reference = parseReference(
    buildArgs.BUILDKIT_SYNTAX ?? SYNTAX_LINE.exec(decode(context.dockerfile))?.[1] ?? "",
  );
  if (!reference || reference.digest) return {};
  const name = familiarName(reference);
  const image = await api.find(`/images/${encodeURIComponent(name)}/json`, LocalImage);
  // Only in the containerd store is an image's id its registry digest.
  if (!image?.RepoDigests.some((listed) => listed.endsWith(`@${image.Id}`))) return {};
  return { [`context:${name.replace(/:latest$/, "")}`]: `docker-image://${name}@${image.Id}` };
}
