import { plural } from "../../base/text.ts";
import { formatBytes } from "../../base/units.ts";
import { changesSince, describeChanges } from "../../sandbox/digest/changes.ts";
import { loadManifest, selectStack } from "../../config/manifest/manifest.ts";
import { requireManifest } from "../../store/scope/workspace.ts";
import { offlineDigester } from "../../daemon/views/offline_digest.ts";
import type { Call } from "../call.ts";
import { abridged, table } from "../output.ts";

const LINES_SHOWN = 15;

export async function main(call: Call): Promise<number> {
  const manifest = loadManifest(requireManifest(call.cwd, call.value("manifest")));
  const stack = selectStack(manifest, call.value("stack"));
  const { inputs, last } = await offlineDigester(call.paths, manifest.workspace)(stack);
  const entries = inputs.build?.entries ?? [];
  const files = entries.filter(({ type }) => type !== "dir");
  const changes = last && changesSince(last, inputs);
  const build = stack.source.from === "dockerfile" ? stack.source : undefined;
  const fields = {
    stack: stack.name,
    content_digest: inputs.contentDigest,
    dockerfile: build?.dockerfile ?? null,
    context: build?.contextPath ?? null,
    target: build?.target ?? null,
    build_args: Object.keys(build?.buildArgs ?? {}),
    images: inputs.images.map(({ reference }) => reference),
    files: files.map(({ path }) => path),
    directories: entries.filter(({ type }) => type === "dir").map(({ path }) => path),
    bytes: files.reduce((sum, { size }) => sum + size, 0),
    changes: changes ?? null,
  };

  const most = call.has("all") ? Infinity : LINES_SHOWN;
  const facts = [
    ["stack", stack.name],
    ["digest", inputs.contentDigest],
    ["dockerfile", fields.dockerfile],
    ["context", fields.context],
    ["target", fields.target],
    ["build args", fields.build_args.join(", ")],
    ["images", fields.images.join(", ")],
    ["files", build && `${plural(files.length, "file")}, ${formatBytes(fields.bytes)}`],
  ].filter((row): row is string[] => Boolean(row[1]));
  const since = !changes
    ? ["Not built here yet."]
    : changes.length === 0
    ? ["Nothing changed since the last build."]
    : ["Since the last build:", ...abridged(changes.map((change) => describeChanges([change])), most)];
  return call.report(fields, () => [table(facts), ...abridged(fields.files, most), ...since].join("\n"));
}
