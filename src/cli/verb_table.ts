// One table drives parsing, dispatch and help. A verb's code is in verbs/, under its name.

export interface Flag {
  /** The placeholder of its value; a flag without one is a switch. */
  readonly value?: string;
  readonly short?: string;
  /** Left out, the flag is not shown in help. */
  readonly help?: string;
}

export type Flags = Readonly<Record<string, Flag>>;

export interface Verb {
  readonly name: string;
  readonly summary: string;
  /** What follows the flags in the usage line. */
  readonly operands?: string;
  /** How many positionals it takes; with `command`, the first one ends the flags; `verbatim` has no flags. */
  readonly takes: 0 | 1 | "any" | "command" | "verbatim";
  readonly flags: Flags;
  readonly examples: readonly string[];
}

export const GLOBAL_FLAGS: Flags = {
  json: { help: "Print one JSON object, on failure too" },
  manifest: { value: "PATH", help: "Use this manifest, or the bosn.toml in the directory PATH" },
  "state-dir": { value: "DIR", help: "Keep bosn's records and its daemon here" },
  engine: { value: "docker|podman", help: "Look only for this engine" },
  help: { help: "Show help" },
  version: { help: "Show the version" },
};

/** These verbs win over a task of the same name. For any other the task wins, so a new verb never breaks a manifest. */
export const RESERVED: readonly string[] =
  "run shell tasks jobs attach cancel status gc done ensure adopt doctor init __daemon".split(" ");

const stack: Flag = { value: "NAME", help: "Use this stack, not the default one" };
const image: Flag = { value: "IMAGE", help: "Use this image with the workspace at /workspace; needs no manifest" };
const workdir: Flag = { value: "DIR", help: "Start in this directory of the sandbox" };
const result: Flag = {
  value: "FILE",
  help: "Write the outcome there as JSON, to tell the command's exit code from bosn's",
};
const scope: Flag = { value: "KEY|NAME", help: "Use this sandbox, from any directory" };
/** These choose a sandbox, and may also come before the verb. */
export const SCOPING_FLAGS: Flags = {
  scope,
  session: { value: "ID", help: "The agent session, for isolation = session or subagent" },
  agent: { value: "ID", help: "The subagent, for isolation = subagent" },
  inside: { help: "Use the separate sandbox that carries the harness" },
};
const env: Flag = { value: "NAME[=VALUE]", short: "e", help: "Set a variable, or pass on yours; may be repeated" };
const bare: Flag = { help: "Skip `setup`, the services and `ready`" };
const noTrash: Flag = { help: "Remove data for good, without archiving it" };
const sandbox: Flags = { stack, image, ...SCOPING_FLAGS };

export const VERBS: readonly Verb[] = [
  {
    name: "scan",
    summary: "Show all that the engine stores, whoever made it; it changes nothing",
    takes: 0,
    flags: {
      all: { help: "List every group and object, not only one screen" },
      interactive: { short: "i", help: "Browse it, and mark what to remove" },
    },
    examples: ["bosn scan", "bosn scan -i"],
  },
  {
    name: "clean",
    summary: "Show what can be freed, whoever made it; with --apply, free it",
    operands: "[NAME | PATH]...",
    takes: "any",
    flags: {
      apply: { help: "Remove it" },
      orphans: { help: "Also stopped projects whose directory is gone, and loose anonymous volumes" },
      "older-than": { value: "TIME", help: "Also the images, stopped containers and build cache unused for that long" },
      "no-trash": noTrash,
    },
    examples: ["bosn clean --orphans", "bosn clean --orphans --apply", "bosn clean old-shop --apply"],
  },
  {
    name: "enable",
    summary: "Set up this machine: the launcher, the shims and Claude Code's hook",
    takes: 0,
    flags: {
      isolate: { help: "Also give each linked worktree its own Compose ports, names and data" },
      ci: { help: "Set up a CI host instead: bound the whole engine, from a system service" },
      yes: { help: "With --ci, agree that nothing on the engine is precious" },
      "dry-run": { help: "Only show what it would change" },
    },
    examples: ["bosn enable", "bosn enable --isolate", "sudo bosn enable --ci"],
  },
  {
    name: "disable",
    summary: "Undo what `enable` changed",
    takes: 0,
    flags: { "dry-run": { help: "Only show what it would undo" } },
    examples: ["bosn disable"],
  },
  {
    name: "run",
    summary: "Run a command in the stack's sandbox, building what is missing",
    operands: "[--] CMD [ARG...]",
    takes: "command",
    flags: {
      ...sandbox,
      task: { value: "NAME", help: "Run this task, with the arguments appended" },
      workdir,
      env,
      bare,
      result,
    },
    examples: ["bosn run -- cargo test", "bosn run --image alpine:3.20 -- ls -l"],
  },
  {
    name: "shell",
    summary: "Open a shell in the stack's sandbox",
    takes: 0,
    flags: { ...sandbox, workdir, env, bare, result },
    examples: ["bosn shell --stack test", "bosn shell --bare"],
  },
  {
    name: "ensure",
    summary: "Build the image and make the volumes, without running anything",
    takes: 0,
    flags: { ...sandbox },
    examples: ["bosn ensure"],
  },
  {
    name: "up",
    summary: "Start the Compose project or the sandbox, and wait until it is ready",
    operands: "[SERVICE]...",
    takes: "any",
    flags: { ...sandbox, rebuild: { help: "Build the project's images, or make the sandbox and its pack afresh" } },
    examples: ["bosn up", "bosn up --rebuild"],
  },
  {
    name: "down",
    summary: "Stop the Compose project or the sandbox, and keep its data",
    operands: "[SERVICE]...",
    takes: "any",
    flags: { ...sandbox, all: { help: "Stop the services and sandboxes of every linked worktree" } },
    examples: ["bosn down", "bosn down --all", "bosn down --scope swift-crab"],
  },
  {
    name: "restart",
    summary: "Stop the Compose project or the sandbox, and start it again",
    operands: "[SERVICE]...",
    takes: "any",
    flags: sandbox,
    examples: ["bosn restart"],
  },
  {
    name: "reset",
    summary: "Make a volume of the project or the stack afresh; its data goes to the trash",
    operands: "VOLUME",
    takes: 1,
    flags: { ...sandbox, "no-trash": noTrash },
    examples: ["bosn reset data"],
  },
  {
    name: "cp",
    summary: "Copy a file or directory into or out of the sandbox, whose paths start with a colon",
    operands: "SOURCE DESTINATION",
    takes: "any",
    flags: sandbox,
    examples: ["bosn cp :/tmp/report.html .", "bosn cp dump.sql :/tmp"],
  },
  {
    name: "trust",
    summary: "Review and allow what gives this project power over the host",
    takes: 0,
    flags: { yes: { help: "Allow it without asking" }, revoke: { help: "Forget every answer for this repository" } },
    examples: ["bosn trust"],
  },
  {
    name: "ls",
    summary: "List every Compose project and sandbox, with its memory and ports",
    takes: 0,
    flags: {},
    examples: ["bosn ls"],
  },
  {
    name: "open",
    summary: "Open this checkout's web service in the browser",
    operands: "[SERVICE]",
    takes: "any",
    flags: {},
    examples: ["bosn open", "bosn open web"],
  },
  {
    name: "focus",
    summary: "Send browsers and database GUIs that dial plain localhost to this checkout",
    takes: 0,
    flags: {},
    examples: ["bosn focus"],
  },
  {
    name: "port",
    summary: "Print the host port of a Compose service in this checkout",
    operands: "SERVICE PORT[/udp]",
    takes: "any",
    flags: {},
    examples: ["bosn port db 5432"],
  },
  {
    name: "env",
    summary: "Print this checkout's host ports as variables for a shell",
    takes: 0,
    flags: {},
    examples: ['eval "$(bosn :env)"'],
  },
  {
    name: "logs",
    summary: "Show the end of the services' output",
    operands: "[SERVICE]...",
    takes: "any",
    flags: {
      ...sandbox,
      tail: { value: "N", help: "Show this many lines of each, not 100; 1000 are kept" },
      follow: { short: "f", help: "Go on showing new lines" },
    },
    examples: ["bosn logs --tail 20"],
  },
  {
    name: "pack",
    summary: "Save the sandbox's filesystem under a name, or list, use or remove such packs",
    operands: "save NAME | ls | use NAME | rm NAME",
    takes: "any",
    flags: sandbox,
    examples: ["bosn pack save base", "bosn pack use base"],
  },
  {
    name: "fork",
    summary: "Copy the sandbox's files and volumes, but not its memory, into new sandboxes",
    takes: 0,
    flags: { ...sandbox, count: { value: "N", help: "Make this many, up to 64" } },
    examples: ["bosn fork --count 3"],
  },
  {
    name: "docker",
    summary: "Run Docker's own CLI, and account for what it makes; bosn's flags go before the verb",
    operands: "[ARG...]",
    takes: "verbatim",
    flags: {},
    examples: ["bosn docker compose up -d", "bosn docker system prune -af --volumes"],
  },
  {
    name: "wrap",
    summary: "Run any program, and account for what it makes with Docker",
    operands: "[--] CMD [ARG...]",
    takes: "command",
    flags: { done: { help: "Give back what it made when it ends" } },
    examples: ["bosn wrap --done -- npm test"],
  },
  {
    name: "shims",
    summary: "Put `docker` and `docker-compose` commands that go through bosn on PATH",
    operands: "install | remove | status",
    takes: "any",
    flags: {},
    examples: ["bosn shims install"],
  },
  {
    name: "hook",
    summary: "Send Claude Code's Docker commands through bosn",
    operands: "[install | remove]",
    takes: "any",
    flags: {
      settings: { value: "FILE", help: "Change this settings file, not the user's" },
      project: { help: "Change this project's settings, not the user's" },
    },
    examples: ["bosn hook install"],
  },
  {
    name: "init",
    summary: "Write a bosn.toml from a Dockerfile, a Compose file or a devcontainer.json",
    takes: 0,
    flags: {
      compose: { value: "FILE", help: "Start this Compose file's services beside the sandbox" },
      devcontainer: { help: "Start from the devcontainer.json" },
      output: { value: "FILE", help: "Write this file, not bosn.toml" },
    },
    examples: ["bosn init", "bosn init --compose compose.yaml"],
  },
  {
    name: "tasks",
    summary: "List the manifest's tasks and stacks",
    takes: 0,
    flags: {},
    examples: ["bosn tasks --json"],
  },
  {
    name: "inputs",
    summary: "Show what forms a stack's digest, and what changed since its last build",
    takes: 0,
    flags: { stack, all: { help: "List every file and change, not only the first few" } },
    examples: ["bosn inputs --stack test"],
  },
  {
    name: "status",
    summary: "Show whether the disk is all right, what takes the room and what goes next",
    takes: 0,
    flags: {
      ...sandbox,
      all: { help: "List every object" },
      history: { help: "Chart usage over time" },
      prometheus: { help: "Print metrics for node_exporter's textfile collector" },
    },
    examples: ["bosn status", "bosn status --prometheus > bosn.prom"],
  },
  {
    name: "why",
    summary: "Say why an object or project is kept, or when and why it was removed",
    operands: "NAME",
    takes: 1,
    flags: {},
    examples: ["bosn why shop-web:latest", "bosn why shop"],
  },
  {
    name: "done",
    summary: "Finish this checkout or the named one, and give back what only it used",
    operands: "[NAME]",
    takes: "any",
    flags: {
      session: { value: "ID", help: "End only that session's sandboxes" },
      scope: { ...scope, help: "End only this sandbox and its forks" },
      data: { help: "Outside a linked worktree, move its data to the trash too" },
      pinned: { help: "As --data, and end its pins, so that its pinned volumes go" },
      "no-trash": noTrash,
      "keep-data": { help: "Take only its caches" },
      "dry-run": { help: "Only show what would go" },
    },
    examples: ["bosn done --dry-run", "bosn done", "bosn done fix-login"],
  },
  {
    name: "gc",
    summary: "Show what a collection would remove; with --apply, remove it",
    takes: 0,
    flags: {
      apply: { help: "Remove it" },
      all: { help: "Also every stopped sandbox, and every automatic pack that none uses" },
      "dry-run": { help: "Only show it, which is the default" },
      free: { value: "SIZE", help: "Free this much, least valuable first, and stop" },
    },
    examples: ["bosn gc", "bosn gc --free 5GiB --apply", "bosn gc --warm-volume-ttl 1h --apply"],
  },
  {
    name: "trash",
    summary: "List the data that was removed and can be restored, or remove it for good",
    operands: "[rm NAME... | empty]",
    takes: "any",
    flags: {},
    examples: ["bosn trash", "bosn trash rm shop_data"],
  },
  {
    name: "restore",
    summary: "Bring volumes back from the trash",
    operands: "NAME...",
    takes: "any",
    flags: {
      as: { value: "NEW", help: "Make a copy under this name" },
      replace: { help: "Put the volume that has the name now in the trash" },
    },
    examples: ["bosn restore shop_data", "bosn restore shop_data --as shop_before"],
  },
  {
    name: "snapshot",
    summary: "Save this checkout's data volumes while they run, or go back to such a snapshot",
    operands: "save [NAME] | ls | restore [NAME] | rm NAME...",
    takes: "any",
    flags: { all: { help: "List the snapshots of every repository" } },
    examples: ["bosn snapshot save before-migration", "bosn snapshot restore"],
  },
  {
    name: "jobs",
    summary: "List the daemon's builds and pulls",
    takes: 0,
    flags: {},
    examples: ["bosn jobs"],
  },
  {
    name: "attach",
    summary: "Follow a job's output to its end",
    operands: "JOB",
    takes: 1,
    flags: {},
    examples: ["bosn attach j1-0a1b2c3d"],
  },
  {
    name: "cancel",
    summary: "Stop a job",
    operands: "JOB",
    takes: 1,
    flags: {},
    examples: ["bosn cancel j1-0a1b2c3d"],
  },
  {
    name: "adopt",
    summary: "Take over a Compose project, or what another bosn or an older tool made",
    operands: "[--compose [DIR]]",
    takes: "any",
    flags: {
      compose: { help: "Take the Compose projects in this directory or in DIR, as they are" },
      "from-registry": { value: "ID", help: "Take that bosn's id and objects, if this one has none" },
      transfer: { value: "volume:NAME", help: "Take over one of another bosn's volumes; may be repeated" },
      python: { help: "Keep the warm machine and stack volumes of this user's Python bosn" },
      legacy: { value: "FAMILY", help: "Report the volumes of clud, soldr or zccache" },
      yes: { help: "Adopt without asking" },
    },
    examples: [
      "bosn adopt --compose",
      "bosn adopt --python",
      "bosn adopt --transfer volume:bosn-m-rust-cargo",
      "bosn adopt --legacy soldr --yes",
    ],
  },
  {
    name: "doctor",
    summary: "Check the engine, bosn's records and the daemon, and say how to fix them",
    takes: 0,
    flags: sandbox,
    examples: ["bosn doctor"],
  },
  {
    name: "daemon",
    summary: "Start or stop the daemon, or show its state or log; other verbs start it when needed",
    operands: "start | stop | status | logs",
    takes: "any",
    flags: {
      tail: { value: "N", help: "Show this many lines of the log, not 100" },
      follow: { short: "f", help: "Go on showing new lines" },
    },
    examples: ["bosn daemon status", "bosn daemon logs -f"],
  },
  {
    name: "__daemon",
    summary: "Run the daemon in the foreground, or start it at login",
    takes: 0,
    flags: {
      stop: { help: "Stop the daemon, ending its commands and builds" },
      port: { value: "N", help: "Listen on this loopback port, not on a socket" },
      autostart: { help: "Start the daemon at login and on a timer, so that cleanup goes on unattended" },
      "no-autostart": { help: "Undo --autostart" },
      "spawned-by": { value: "VERB" },
      router: {},
    },
    examples: ["bosn __daemon --autostart", "bosn __daemon --stop"],
  },
  {
    name: "guide",
    summary: "Print a short brief for a coding agent's instructions file",
    takes: 0,
    flags: {},
    examples: ["bosn guide >> AGENTS.md"],
  },
  {
    name: "completions",
    summary: "Print the script that makes Tab complete verbs, flags, tasks and stacks",
    operands: "bash | zsh | fish",
    takes: "any",
    flags: { reply: {} },
    examples: [
      'eval "$(bosn :completions bash)"   # in ~/.bashrc',
      'eval "$(bosn :completions zsh)"    # in ~/.zshrc, after compinit',
      "bosn :completions fish > ~/.config/fish/completions/bosn.fish",
    ],
  },
  {
    name: "help",
    summary: "Show a verb's usage, flags and examples",
    operands: "[VERB]",
    takes: "any",
    flags: { all: { help: "List every verb" } },
    examples: ["bosn help docker", "bosn help --all"],
  },
];

/** What a first word that is not a verb means. */
export const TASK: Verb = {
  name: "TASK",
  summary: "Run a task from the manifest",
  operands: "[-- ARG...]",
  takes: "any",
  flags: { stack: { value: "NAME" }, ...SCOPING_FLAGS, workdir, env, result },
  examples: ["bosn unit -- --nocapture"],
};
