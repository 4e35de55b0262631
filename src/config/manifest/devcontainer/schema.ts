// The shape of devcontainer.json, and of the parts of it that features and images carry too.
import * as v from "valibot";
import { shellWord } from "../../../base/text.ts";

const text = v.optional(v.string());
const texts = v.optional(v.array(v.string()), []);
const flag = v.optional(v.boolean());
const scalar = v.pipe(v.union([v.string(), v.number(), v.boolean()]), v.transform(String));
const line = v.union([v.string(), v.pipe(v.array(v.string()), v.transform((argv) => argv.map(shellWord).join(" ")))]);

/** An object's commands run side by side, and it fails if any does. */
function sideBySide(lines: readonly string[]): string {
  if (lines.length <= 1) return lines.join("");
  const started = lines.map((one, n) => `sh -c ${shellWord(one)} & p${n}=$!`);
  return [...started, "s=0", ...lines.map((_, n) => `wait $p${n} || s=$?`), "exit $s"].join("; ");
}

const command = v.nullish(
  v.union([
    line,
    v.pipe(v.record(v.string(), line), v.transform((all) => sideBySide(Object.values(all).filter(Boolean)))),
  ]),
  "",
);

export interface DevMount {
  readonly type: string;
  readonly source: string;
  readonly target: string;
  readonly readonly: boolean;
  /** The names of its further settings, none of which bosn applies. */
  readonly options?: readonly string[];
}

/** `consistency` has no effect in today's Docker. */
const MOUNT_FIELDS = ["", "type", "source", "src", "target", "destination", "dst", "readonly", "ro", "consistency"];

/** In the form of `docker run --mount`. */
export function parseMount(written: string): DevMount {
  const fields = new Map(
    written.split(",").map((field) => {
      const [, key = "", value = "true"] = /^\s*([^=]*)(?:=(.*))?$/s.exec(field) ?? [];
      return [key.toLowerCase(), value];
    }),
  );
  const first = (...keys: string[]): string | undefined =>
    keys.map((key) => fields.get(key)).find((one) => one !== undefined);
  return {
    type: first("type") ?? "volume",
    source: first("source", "src") ?? "",
    target: first("target", "destination", "dst") ?? "",
    readonly: /^(true|1)$/.test(first("readonly", "ro") ?? ""),
    options: [...fields.keys()].filter((key) => !MOUNT_FIELDS.includes(key)),
  };
}

const mount = v.union([
  v.pipe(v.string(), v.transform(parseMount)),
  v.object({
    type: v.string(),
    source: v.optional(v.string(), ""),
    target: v.string(),
    readonly: v.optional(v.boolean(), false),
  }),
]);

const PART_ENTRIES = {
  containerEnv: v.optional(v.record(v.string(), scalar), {}),
  remoteEnv: v.optional(v.record(v.string(), v.nullable(scalar)), {}),
  containerUser: text,
  remoteUser: text,
  updateRemoteUserUID: flag,
  userEnvProbe: v.optional(v.picklist(["none", "loginShell", "interactiveShell", "loginInteractiveShell"])),
  mounts: v.optional(v.array(mount), []),
  capAdd: texts,
  securityOpt: texts,
  privileged: flag,
  entrypoint: text,
  overrideCommand: flag,
  onCreateCommand: command,
  updateContentCommand: command,
  postCreateCommand: command,
  postStartCommand: command,
  postAttachCommand: command,
};
const PART = v.object(PART_ENTRIES);
export type Part = v.InferOutput<typeof PART>;

/** An image's `devcontainer.metadata`. */
export const LABEL = v.array(v.object({
  ...PART_ENTRIES,
  forwardPorts: v.optional(v.array(scalar), []),
  hostRequirements: v.optional(v.unknown()),
}));
export type LabelPart = v.InferOutput<typeof LABEL>[number];

/** A lone string is the version. */
export const FEATURES = v.optional(
  v.record(
    v.string(),
    v.union([
      v.pipe(v.string(), v.transform((version): Record<string, string> => ({ version }))),
      v.pipe(v.boolean(), v.transform((on): Record<string, string> | undefined => on ? {} : undefined)),
      v.record(v.string(), scalar),
    ]),
  ),
  {},
);

export const FEATURE = v.object({
  ...PART_ENTRIES,
  options: v.optional(v.record(v.string(), v.object({ default: v.optional(scalar, "") })), {}),
  dependsOn: FEATURES,
  installsAfter: texts,
});
export type FeatureFile = v.InferOutput<typeof FEATURE>;

function oneOrMore<T>(item: v.GenericSchema<unknown, T>): v.GenericSchema<unknown, T[]> {
  return v.pipe(v.optional(v.unknown()), v.transform((value): unknown => [value ?? []].flat()), v.array(item));
}

export const BUILD = v.looseObject({
  dockerfile: text,
  context: text,
  target: text,
  args: v.optional(v.record(v.string(), scalar)),
  cacheFrom: v.optional(oneOrMore(v.string())),
});

export const CONFIG = v.looseObject({
  ...PART_ENTRIES,
  image: text,
  build: v.optional(BUILD),
  dockerFile: text,
  context: text,
  dockerComposeFile: v.optional(oneOrMore(v.string())),
  service: text,
  runServices: texts,
  workspaceFolder: text,
  workspaceMount: text,
  forwardPorts: v.optional(v.array(scalar), []),
  appPort: v.optional(oneOrMore(scalar)),
  runArgs: texts,
  features: FEATURES,
  overrideFeatureInstallOrder: texts,
  initializeCommand: command,
});
export type Config = v.InferOutput<typeof CONFIG>;

/** These keys concern only an editor, or ask for what a sandbox does anyway. */
export const IGNORED_KEYS: readonly string[] = (
  "$schema name customizations settings extensions devPort portsAttributes otherPortsAttributes waitFor shutdownAction init"
).split(" ");
