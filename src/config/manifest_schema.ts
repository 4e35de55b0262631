// The shape of bosn.toml. Rules that span several keys are in manifest.ts.
import * as v from "valibot";
import { parseSeconds } from "../base/units.ts";
import { fault, flag, list, matching, named, oneOf, table, text } from "./schema_parts.ts";
import { ISOLATIONS, type Port, VOLUME_SCOPES } from "./stack.ts";

/** These become parts of engine names, which allow no more. */
const name = matching(/^\w[\w.-]{0,62}$/, "test", "at most 63 letters, digits, dots, hyphens and underscores");
const taskName = matching(/^[^\s\p{Cc}:-][^\p{Cc}]*$/u, "unit", "a name that does not start with a hyphen or colon");
const variable = matching(/^[^=]+$/, "RUST_LOG", 'a name without "="');

const containerPath = v.pipe(
  text("/work"),
  v.startsWith("/", fault("must be an absolute path in the container", 'Start it with "/", as in "/work".')),
);

const scalar = v.pipe(
  v.custom<string | number | bigint | boolean | Date>(
    (value) => typeof value !== "object" || value instanceof Date,
    fault("must be a single value", 'Write text, a number or a boolean. A name with dots needs quotes: "a.b" = "c".'),
  ),
  v.check((value) => !String(value).includes("\0"), fault("holds a NUL character", "Remove it.")),
);
export type Scalar = v.InferOutput<typeof scalar>;

const VOLUME = 'target = { scope = "stack" }';
const volume = table({
  scope: v.optional(oneOf(VOLUME_SCOPES)),
  destination: v.optional(containerPath),
  pinned: v.optional(flag),
}, VOLUME);

const MOUNT = 'repo = { source = ".", destination = "/repo" }';
const mount = table({ source: text("."), destination: containerPath, readonly: v.optional(flag) }, MOUNT);

const duration = v.pipe(
  v.unknown(),
  v.transform((value) => typeof value === "object" ? undefined : parseSeconds(String(value)) || undefined),
  v.number(fault("must be a time above zero", 'Write a number of seconds, or a time such as "90s" or "5m".')),
);

const PORT_FAULT = fault("is not a port mapping", 'Write "auto:3000" or "8080:3000", with ports from 1 to 65535.');
const isPort = (port: number | undefined): boolean => port === undefined || (port >= 1 && port <= 65535);
const port = v.pipe(
  v.string(PORT_FAULT),
  v.regex(/^(auto|\d+):\d+$/, PORT_FAULT),
  v.transform((mapping): Port => {
    const [host, container] = mapping.split(":");
    return { host: host === "auto" ? undefined : Number(host), container: Number(container) };
  }),
  v.check(({ host, container }) => isPort(host) && isPort(container), PORT_FAULT),
);

const INSIDE_ENTRIES = {
  image_setup: v.optional(list(text("apt-get install -y git"))),
  mounts: v.optional(named(text("repo"), mount, MOUNT)),
  env_passthrough: v.optional(list(matching(/^[A-Za-z_]\w*$/, "GITHUB_TOKEN", "a variable's name"))),
};
const inside = table(INSIDE_ENTRIES, "[inside]");
export type WrittenInside = v.InferOutput<typeof inside>;

export const STACK_ENTRIES = {
  ...INSIDE_ENTRIES,
  setup: v.optional(list(text("npm ci"))),
  setup_inputs: v.optional(list(text("package-lock.json"))),
  start: v.optional(list(text("npm run dev"))),
  ready: v.optional(text("wget -q -O- localhost:3000")),
  ready_timeout: v.optional(duration),
  ports: v.optional(list(port)),
  dockerfile: v.optional(text("Dockerfile")),
  image: v.optional(text("alpine:3.20")),
  context: v.optional(text(".")),
  target: v.optional(text("test")),
  build_args: v.optional(named(variable, scalar, 'build_args = { VERSION = "1.2" }')),
  platform: v.optional(matching(/^[a-z0-9]+\/\w+(\/\w+)?$/, "linux/arm64", "system/architecture")),
  family: v.optional(name),
  default: v.optional(flag),
  volumes: v.optional(named(name, volume, VOLUME)),
  tmpfs: v.optional(list(containerPath)),
  env: v.optional(named(variable, scalar, 'env = { CI = "1" }')),
  workdir: v.optional(containerPath),
  user: v.optional(v.pipe(
    v.unknown(),
    v.transform((value) => typeof value === "bigint" ? String(value) : value),
    matching(/^\w[\w.$-]*(:\w[\w.$-]*)?$/, "1000:1000", '"host", a user or user:group'),
  )),
};

const stack = table(STACK_ENTRIES, "[stack.test]");
export type WrittenStack = v.InferOutput<typeof stack>;

const task = table({ cmd: text("make test"), stack: v.optional(text("test")) }, 'task.unit = { cmd = "make test" }');

export const MANIFEST = table({
  stack: v.optional(named(name, stack, "[stack.test]")),
  task: v.optional(named(taskName, task, "[task.unit]")),
  isolation: v.optional(oneOf(ISOLATIONS)),
  on_missing_id: v.optional(oneOf(["degrade", "fail"])),
  inside: v.optional(inside),
  ...STACK_ENTRIES,
}, 'image = "alpine:3.20"');
