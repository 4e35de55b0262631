// Downloads are the same for every project, so they are machine-wide. Build output belongs to one checkout.
import { posix } from "node:path";
import type { StackDraft } from "./draft.ts";

interface Cache {
  readonly name: string;
  readonly scope: "machine" | "stack";
  /** The variables that point the tool at the volume, so that the cache works in any image and for any user. */
  readonly variables?: readonly string[];
  /** For a tool that cannot be pointed: the directory in the project that the volume covers. */
  readonly covers?: string;
  /** Proposed only beside this file. */
  readonly beside?: string;
}

export interface Language {
  readonly name: string;
  readonly markers: readonly string[];
  readonly image: string;
  readonly caches: readonly Cache[];
}

const LANGUAGES: readonly Language[] = [
  {
    name: "rust",
    markers: ["Cargo.toml"],
    image: "rust:1",
    caches: [
      { name: "cargo", scope: "machine", variables: ["CARGO_HOME"] },
      { name: "target", scope: "stack", variables: ["CARGO_TARGET_DIR"] },
    ],
  },
  {
    name: "go",
    markers: ["go.mod"],
    image: "golang:1",
    caches: [
      { name: "go-mod", scope: "machine", variables: ["GOMODCACHE"] },
      // Addressed by content, and safe for concurrent builds.
      { name: "go-build", scope: "machine", variables: ["GOCACHE"] },
    ],
  },
  {
    name: "python",
    markers: ["pyproject.toml", "requirements.txt", "setup.py", "Pipfile"],
    image: "python:3",
    caches: [
      { name: "pip", scope: "machine", variables: ["PIP_CACHE_DIR"] },
      { name: "uv", scope: "machine", variables: ["UV_CACHE_DIR"], beside: "uv.lock" },
      { name: "poetry", scope: "machine", variables: ["POETRY_CACHE_DIR"], beside: "poetry.lock" },
      { name: "venv", scope: "stack", covers: ".venv" },
    ],
  },
  {
    name: "node",
    markers: ["package.json"],
    image: "node:lts",
    caches: [
      { name: "npm", scope: "machine", variables: ["npm_config_cache"] },
      {
        name: "pnpm",
        scope: "machine",
        variables: ["npm_config_store_dir", "pnpm_config_store_dir"],
        beside: "pnpm-lock.yaml",
      },
      { name: "yarn", scope: "machine", variables: ["YARN_CACHE_FOLDER", "YARN_GLOBAL_FOLDER"], beside: "yarn.lock" },
      { name: "node_modules", scope: "stack", covers: "node_modules" },
    ],
  },
];

const WHY: Readonly<Record<Cache["scope"], string>> = {
  machine: "Shared by every project of this family on the machine.",
  stack: "This checkout's own; it survives edits to the stack.",
};

export function languagesOf(files: readonly string[]): Language[] {
  return LANGUAGES.filter(({ markers }) => markers.some((marker) => files.includes(marker)));
}

export interface ProjectView {
  /** The names in the project's directory. */
  readonly files: readonly string[];
  /** Where the sandbox can write that directory, if anywhere. */
  readonly mountedAt?: string;
  readonly user?: string;
}

/** What the user has placed or pointed elsewhere already is left alone. */
export function proposeCaches(stack: StackDraft, { files, mountedAt, user }: ProjectView): void {
  const languages = languagesOf(files);
  if (!languages[0]) return;
  // Files that one user leaves in a shared cache would be unwritable to another.
  const owner = user === undefined || /^(0|root)(:|$)/.test(user) ? "" : `-${user.replace(/\W+/g, "-").slice(0, 32)}`;
  stack.set(["family"], languages[0].name + owner, "Stacks of one family share their machine volumes.");
  for (const { name, scope, variables = [], covers, beside } of languages.flatMap(({ caches }) => caches)) {
    if ((beside && !files.includes(beside)) || variables.some((variable) => stack.has("env", variable))) continue;
    const destination = covers && mountedAt && posix.join(mountedAt, covers);
    if (covers && !(destination && stack.isFree(destination))) continue;
    const volume = stack.addVolume(name, { scope, destination }, WHY[scope]);
    for (const variable of variables) stack.set(["env", variable], `/bosn/${volume}`);
  }
}
