// The shape of bosn.toml. Rules that span several keys are in manifest.ts.
// Descriptions and metadata are for bosn.schema.json, which `deno task schema` writes from this.
import * as v from "valibot";
import { encode } from "../../base/text.ts";
import { KIB, parseSeconds } from "../../base/units.ts";
import { COMPOSE_ISOLATIONS, POLICY_KEYS } from "../policy/policy_keys.ts";
import { RUN_ENTRIES } from "./run_options.ts";
import { described, fault, flag, list, matching, named, oneOf, optional, table, text } from "./schema_parts.ts";
import { ISOLATIONS, type Port, VOLUME_SCOPES } from "./stack.ts";

/** A name becomes part of an engine object's name, where no other characters are allowed. */
const name = matching(/^\w[\w.-]{0,62}$/, "test", "at most 63 letters, digits, dots, hyphens and underscores");
const taskName = matching(/^[^\s\p{Cc}:-][^\p{Cc}]*$/u, "unit", "a name that does not start with a hyphen or colon");
const variable = matching(/^[^=]+$/, "RUST_LOG", 'a name without "="');

export const TOO_LONG = "is over 128 KiB, the most that Linux passes to a program in one variable or argument";

export function fitsOneArgument(value: string): boolean {
  return encode(value).length < 128 * KIB;
}

function command(example: string): v.GenericSchema<unknown, string> {
  return v.pipe(text(example), v.check(fitsOneArgument, fault(TOO_LONG, "Put it in a script, and run that.")));
}

const containerPath = v.pipe(
  text("/work"),
  v.startsWith("/", fault("must be an absolute path in the container", 'Start it with "/", as in "/work".')),
);

/** Docker's `/data:ro` would otherwise name a writable directory with a colon in its name. */
export function hasMountOptions(path: string): boolean {
  return /:[^/:]*$/.test(path);
}

const mountPoint = v.pipe(
  containerPath,
  v.check(
    (path) => !hasMountOptions(path),
    fault("takes no options after a colon", "Give the path alone. A mount is made read-only by `readonly = true`."),
  ),
);

function homeOf(key: string): string | undefined {
  if (key === "policy" || POLICY_KEYS.some((known) => known === key)) {
    return "Policy belongs to the machine. Move it to ~/.config/bosn/config.toml, or the file that BOSN_CONFIG names.";
  }
  if (key === "isolation" || key === "on_missing_id") return "Move it above the first [table] line.";
}

const scalar = v.pipe(
  v.custom<string | number | bigint | boolean | Date>(
    (value) => typeof value !== "object" || value instanceof Date,
    fault("must be a single value", 'Write text, a number or a boolean. A name with dots needs quotes: "a.b" = "c".'),
  ),
  v.check((value) => !String(value).includes("\0"), fault("holds a NUL character", "Remove it.")),
  v.metadata({ type: ["string", "number", "boolean"] }),
);
export type Scalar = v.InferOutput<typeof scalar>;

const VOLUME = 'target = { scope = "stack" }';
const volume = table({
  scope: optional(
    oneOf(VOLUME_SCOPES),
    "Who shares it: one generation (spec), the workspace (stack), or the family (machine)",
  ),
  destination: optional(mountPoint, "Where it is mounted; /bosn/NAME by default"),
  pinned: optional(flag, "Keep it from every clock, from pressure and from `done`"),
  seed: optional(flag, "Fill a new worktree's from the main checkout's"),
}, VOLUME);

const MOUNT = 'repo = { source = ".", destination = "/repo" }';
const mount = table({
  source: described(text("."), "A host path that exists, absolute or relative to the manifest"),
  destination: described(mountPoint, "Where it is mounted"),
  readonly: optional(flag, "Refuse writes"),
}, MOUNT);

const duration = v.pipe(
  v.unknown(),
  v.transform((value) => typeof value === "object" ? undefined : parseSeconds(String(value)) || undefined),
  v.number(fault("must be a time above zero", 'Write a number of seconds, or a time such as "90s" or "5m".')),
  v.metadata({ type: ["number", "string"] }),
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

const user = v.pipe(
  v.unknown(),
  v.transform((value) => typeof value === "bigint" ? String(value) : value),
  matching(/^\w[\w.$-]*(:\w[\w.$-]*)?$/, "1000:1000", '"host", a user or user:group'),
  v.metadata({ type: ["string", "integer"] }),
);

const INSIDE_ENTRIES = {
  image_setup: optional(
    list(command("apt-get install -y git")),
    "Shell commands run once per machine, as root and without the worktree; the result is cached as a pack",
  ),
  mounts: optional(named(text("repo"), mount, MOUNT), "Host paths that the sandbox sees; bosn never deletes them"),
  env_passthrough: optional(
    list(matching(/^[A-Za-z_]\w*$/, "GITHUB_TOKEN", "a variable's name")),
    "Names of the caller's variables that commands receive",
  ),
};
const inside = table(INSIDE_ENTRIES, "[inside]", homeOf);
export type WrittenInside = v.InferOutput<typeof inside>;

const SECRET = 'secrets.npm = { env = "NPM_TOKEN" }';
const secret = v.pipe(
  table({
    env: optional(matching(/^[A-Za-z_]\w*$/, "NPM_TOKEN", "a variable's name"), "The caller's variable that holds it"),
    file: optional(text("~/.npmrc"), "The file that holds it"),
  }, SECRET),
  v.check(
    ({ env, file }) => (env === undefined) !== (file === undefined),
    fault("needs one of env and file", `Write \`${SECRET}\`.`),
  ),
);
const ssh = v.pipe(
  v.unknown(),
  v.transform((value): unknown => typeof value === "boolean" ? (value ? ["default"] : []) : value),
  list(matching(/^[\w.-]+(=.+)?$/, "default", '"default" or ID=PATH')),
  v.metadata({ type: ["boolean", "string", "array"] }),
);
const variables = named(variable, scalar, 'env = { CI = "1" }');

export const STACK_ENTRIES = {
  ...INSIDE_ENTRIES,
  ...RUN_ENTRIES,
  compose_file: optional(list(text("compose.yaml")), "Compose files whose project is started beside the sandbox"),
  compose_services: optional(list(text("db")), "The services of it to start; all by default"),
  after_ready: optional(
    list(command("npm run migrate")),
    "Shell commands run once the services are ready, after each start",
  ),
  env_file: optional(list(text(".env")), "Files of variables that commands receive"),
  secrets: optional(named(name, secret, SECRET), "Secrets for RUN --mount=type=secret"),
  ssh: optional(ssh, 'Agents or keys for RUN --mount=type=ssh: "default", or ID=PATH'),
  contexts: optional(
    named(matching(/^[^=\s]+$/, "lib", 'a name without "="'), text("../lib"), 'contexts = { lib = "../lib" }'),
    "Named build contexts: a directory, docker-image://IMAGE or a URL",
  ),
  cache_from: optional(list(text("example.com/app:cache")), "Where a build may find cached layers"),
  allow_unpinned: optional(flag, "Accept an ADD of a URL or git tag that can change"),
  setup: optional(list(command("npm ci")), "Shell commands run once per worktree, from its root"),
  setup_inputs: optional(
    list(text("package-lock.json")),
    "Files, directories or globs whose change runs `setup` again",
  ),
  start: optional(list(command("npm run dev")), "Shell commands kept running in the background"),
  ready: optional(command("wget -q -O- localhost:3000"), "A shell command that must succeed before any other runs"),
  ready_timeout: optional(duration, "How long to wait for `ready`; 60 seconds by default"),
  ports: optional(list(port), 'Ports to publish on loopback, as "auto:3000" or "8080:3000"'),
  dockerfile: optional(text("Dockerfile"), "The Dockerfile to build, relative to the manifest"),
  image: optional(text("alpine:3.20"), "An image to use in place of a build"),
  context: optional(text("."), "The build context; the manifest's directory by default"),
  target: optional(text("test"), "The stage to build"),
  build_args: optional(named(variable, scalar, 'build_args = { VERSION = "1.2" }'), "Values of build arguments"),
  platform: optional(
    matching(/^[a-z0-9]+\/\w+(\/\w+)?$/, "linux/arm64", "system/architecture"),
    "The image's platform, such as linux/arm64",
  ),
  family: optional(name, "Stacks of one family share machine volumes; without one, only this repository's do"),
  default: optional(flag, "Use this stack when none is named"),
  volumes: optional(named(name, volume, VOLUME), "Caches that bosn makes and collects"),
  tmpfs: optional(list(mountPoint), "Paths that are held in memory"),
  env: optional(variables, "Variables set in the sandbox"),
  workdir: optional(containerPath, "Where commands start"),
  user: optional(user, 'Who runs commands: "host", a user, or user:group'),
};

export const STACK = table(STACK_ENTRIES, "[stack.test]", homeOf);
export type WrittenStack = v.InferOutput<typeof STACK>;

const TASK = 'task.unit = { cmd = "make test" }';
const STACK_KEY =
  "It is a stack's key. Move it below [stack.NAME] or, with no such table, above the first [table] line.";
const task = table(
  {
    cmd: described(command("make test"), "A shell command; the caller's arguments are appended"),
    stack: optional(text("test"), "Its stack; the default one if left out"),
    env: optional(variables, "Variables for this task alone"),
    workdir: optional(text("web"), "Where it starts; a relative path is from the usual directory"),
    description: optional(text("Run the unit tests"), "What `bosn tasks` says of it"),
  },
  TASK,
  (key) => Object.hasOwn(STACK_ENTRIES, key) ? STACK_KEY : homeOf(key),
);

const worktreeFiles = optional(
  list(v.pipe(
    text(".env"),
    v.check(
      (path) => !/^[/\\~]|^\w:|(^|[/\\])\.\.([/\\]|$)/.test(path),
      fault("is outside the workspace", "Give a path below the manifest's directory."),
    ),
  )),
  "Ignored files that a new worktree gets from the main checkout",
);

const compose = table(
  {
    isolation: optional(oneOf(COMPOSE_ISOLATIONS), "What a linked worktree's Compose project gets of its own"),
    ports: optional(oneOf(["routed", "moved"]), "`moved` if the project's programs ask `bosn port` for their ports"),
    shared: optional(
      list(text("cache")),
      "Volumes, networks, built services and projects that stay shared under `always`",
    ),
    caches: optional(list(text("build")), "Volumes that hold only what can be made again, and may be deleted"),
    seed: optional(list(text("data")), "Volumes that a new worktree gets as copies of the main checkout's"),
    worktree_files: worktreeFiles,
  },
  "[compose]",
  (key) => key === "compose_isolation" ? "Here it is called `isolation`." : undefined,
);

/** The keys that Docker's own clients need. They are read apart from the rest. */
export const WORKTREE_ENTRIES = {
  compose: optional(compose, "Compose projects in linked worktrees"),
  worktree_files: worktreeFiles,
};

export const MANIFEST = table(
  {
    stack: optional(named(name, STACK, "[stack.test]"), "Named environments"),
    task: optional(named(taskName, task, "[task.unit]"), "Named commands"),
    isolation: optional(oneOf(ISOLATIONS), "What gets a sandbox of its own; worktree by default"),
    on_missing_id: optional(oneOf(["degrade", "fail"]), "What to do when the isolation needs an id that is missing"),
    inside: optional(inside, "Added to each stack under --inside"),
    prep: optional(
      table(
        { commands: described(list(command("make certs")), "Shell commands run on the host, once per worktree") },
        "[prep]",
      ),
      "Preparing a worktree on the host",
    ),
    ...WORKTREE_ENTRIES,
    ...STACK_ENTRIES,
  },
  'image = "alpine:3.20"',
  homeOf,
);
