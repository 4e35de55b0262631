// Finds out, as Compose would, where a project is and what it is called.
import { dirname, join, resolve } from "node:path";
import { attempt } from "../base/errors.ts";
import { sha256 } from "../base/hash.ts";
import { CHOSEN_PROJECT } from "../engine/client_variables.ts";
import { interpolate, parseDotenv } from "../manifest/dotenv.ts";
import { upFrom } from "../manifest/manifest_file.ts";
import type { Environment } from "../platform/host.ts";

export const USUAL_FILES = ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"];
const OVERRIDE_FILES = USUAL_FILES.map((name) => name.replace(".", ".override."));
const REMOTE_FILE = /^(\w+:\/\/|git@)/;
const WRITTEN_NAME = /(?:name|image)["']?\s*:\s*["']?(?:\$\{\w+:?-)?([\w./-]+)/g;
const SWITCHES = ["--all-resources", "--compatibility", "--dry-run", "--verbose", "--no-ansi", "--help"];

function textOf(path: string): string | undefined {
  // Reading a pipe would take its content from Compose.
  return attempt(() => Deno.statSync(path).isFile ? Deno.readTextFileSync(path) : undefined);
}

/** In JSON or flow style, a `name` at any depth is taken for the project's. */
function nameIn(text: string): string | undefined {
  const pattern = /^\s*\{/.test(text) ? /\bname["']?\s*:\s*([^,}\n]*)/ : /^\uFEFF?["']?name["']?\s*:\s*(.*)/m;
  return pattern.exec(text)?.[1]?.replace(/\s+#.*/, "").trim().replace(/^(["'])(.*)\1$/, "$2");
}

/** The flags before Compose's own verb. */
export function leadingFlags(args: readonly string[]): { flags: (readonly [string, string])[]; verbAt: number } {
  const flags: (readonly [string, string])[] = [];
  let index = 0;
  for (; args[index]?.startsWith("-"); index++) {
    const [, name = "", attached] = /^(--[^=]*|-.?)=?(.+)?$/s.exec(args[index] ?? "") ?? [];
    flags.push([name, attached ?? (SWITCHES.includes(name) ? "" : args[++index] ?? "")]);
  }
  return { flags, verbAt: index };
}

export interface ProjectPlace {
  readonly directory: string;
  /** Absent if the project is named after its directory. */
  readonly name?: string;
  /** By `-p`, which nothing overrides. */
  readonly isFlagged: boolean;
  /** False if a file is a pipe, which only one reader gets. */
  readonly isReadable: boolean;
  /** Changes whenever what the files declare may. Absent if they draw on others. */
  readonly fingerprint?: string;
  /** The values of `name`, `container_name` and `image` in its files, without tags. */
  readonly writtenNames: readonly string[];
}

/** Undefined if there is no project here. `args` are those after `compose`. */
export function findProject(cwd: string, environment: Environment, args: readonly string[]): ProjectPlace | undefined {
  const { flags } = leadingFlags(args);
  const given = (...names: string[]): string[] => flags.flatMap(([name, value]) => names.includes(name) ? [value] : []);
  const { COMPOSE_PROJECT_NAME: exported, ...env } = environment;
  const chosen = given("--project-directory").map((path) => resolve(cwd, path)).at(-1);
  const flagged = given("-f", "--file");
  const stated = given("--env-file").length > 0 ? given("--env-file") : env.COMPOSE_ENV_FILES?.split(",");
  const envFiles = (stated ?? [join(chosen ?? cwd, ".env")]).map((file) => resolve(cwd, file));
  const settings = { ...variablesIn(envFiles, env), ...env };
  const listed = flagged.length > 0
    ? flagged
    : settings.COMPOSE_FILE?.split(settings.COMPOSE_PATH_SEPARATOR || ":") ?? [];
  const files = listed.length > 0 ? listed : usualFiles(chosen ?? cwd);
  const [first] = files;
  if (first === undefined || REMOTE_FILE.test(first)) return undefined;

  const directory = chosen ?? (first === "-" ? cwd : dirname(resolve(cwd, first)));
  const variables = { ...variablesIn([join(directory, ".env"), ...envFiles], env), ...env };
  // A pipe cannot be read here. If it does name the project, a name of its own costs less than sharing another's.
  const texts = files.map((file) => textOf(resolve(cwd, file)));
  const written = texts.map((text) => nameIn(text ?? "")).findLast((name) => name !== undefined);
  const flag = given("-p", "--project-name").at(-1);
  const name = flag ?? ((exported !== env[CHOSEN_PROJECT] && exported) || variables.COMPOSE_PROJECT_NAME ||
    (written && (attempt(() => interpolate(written, (one) => variables[one])) || written)));
  const all = texts.join("\0");
  const used = Object.entries(variables).filter(([one]) => one.startsWith("COMPOSE_") || all.includes(one));
  const fingerprint = /\b(include|extends)["']?\s*:/.test(all)
    ? undefined
    : sha256(JSON.stringify([directory, flags, all, used]));
  const writtenNames = [...all.matchAll(WRITTEN_NAME)].flatMap(([, one]) => one ?? []);
  const isReadable = !texts.includes(undefined);
  return { directory, name, isFlagged: flag !== undefined, isReadable, fingerprint, writtenNames };
}

/** Undefined if there is no project, or the user has named it or may have. */
export function unnamedProjectDirectory(cwd: string, env: Environment, args: readonly string[]): string | undefined {
  const found = findProject(cwd, env, args);
  return found?.name === undefined ? found?.directory : undefined;
}

/** Whether the directory's own files may give a project this name. */
export function mentionsProject(directory: string, project: string): boolean {
  const naming = new RegExp(`(name["']?\\s*:|COMPOSE_PROJECT_NAME\\s*[=:])[^\\n]*\\b${RegExp.escape(project)}\\b`, "i");
  return [...usualFiles(directory), join(directory, ".env")].some((file) => naming.test(textOf(file) ?? ""));
}

/** Compose itself reports a file that cannot be read. */
function variablesIn(files: readonly string[], env: Environment): Record<string, string | undefined> {
  const variables: Record<string, string> = {};
  for (const file of files) {
    const read = attempt(() => parseDotenv(textOf(file) ?? "", (name) => env[name] ?? variables[name]));
    Object.assign(variables, Object.fromEntries(read ?? []));
  }
  return variables;
}

function usualFiles(start: string): string[] {
  const present = (directory: string, names: readonly string[]): string[] =>
    names.map((name) => join(directory, name)).filter((path) => textOf(path) !== undefined);
  const directory = upFrom(start).find((one) => present(one, USUAL_FILES).length > 0);
  return directory === undefined ? [] : present(directory, [...USUAL_FILES, ...OVERRIDE_FILES]);
}
