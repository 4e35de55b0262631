// Finds out, as Compose would, whether a project would be named after its directory.
import { dirname, join, resolve } from "node:path";
import { parseEnv } from "node:util";
import { attempt } from "../base/errors.ts";
import { upFrom } from "../manifest/manifest_file.ts";

/** Holds the project name that bosn chose, so that a nested bosn does not take it for the user's. */
export const CHOSEN_PROJECT = "BOSN_COMPOSE_PROJECT";

export const USUAL_FILES = ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"];
const OVERRIDE_FILES = USUAL_FILES.map((name) => name.replace(".", ".override."));
const REMOTE_FILE = /^(\w+:\/\/|git@)/;
const SWITCHES = ["--all-resources", "--compatibility", "--dry-run", "--verbose", "--no-ansi", "--help"];

function textOf(path: string): string | undefined {
  // Reading a pipe would take its content from Compose.
  return attempt(() => Deno.statSync(path).isFile ? Deno.readTextFileSync(path) : undefined);
}

/** In JSON or flow style, a `name` at any depth is taken for the project's. */
function mayNameProject(text: string): boolean {
  return (/^\s*\{/.test(text) ? /\bname["']?\s*:/ : /^\uFEFF?["']?name["']?\s*:/m).test(text);
}

/** The flags before Compose's own verb. */
function leadingFlags(args: readonly string[]): (readonly [string, string])[] {
  const flags: (readonly [string, string])[] = [];
  for (let index = 0; args[index]?.startsWith("-"); index++) {
    const [, name = "", attached] = /^(--[^=]*|-.?)=?(.+)?$/s.exec(args[index] ?? "") ?? [];
    flags.push([name, attached ?? (SWITCHES.includes(name) ? "" : args[++index] ?? "")]);
  }
  return flags;
}

/** Undefined if there is no project, or the user has named it or may have. `args` are those after `compose`. */
export function unnamedProjectDirectory(
  cwd: string,
  env: Readonly<Record<string, string>>,
  args: readonly string[],
): string | undefined {
  const flags = leadingFlags(args);
  const given = (...names: string[]): string[] => flags.flatMap(([name, value]) => names.includes(name) ? [value] : []);
  if (given("-p", "--project-name").length > 0) return undefined;
  if (env.COMPOSE_PROJECT_NAME && env.COMPOSE_PROJECT_NAME !== env[CHOSEN_PROJECT]) return undefined;

  const chosen = given("--project-directory").map((path) => resolve(cwd, path)).at(-1);
  const flagged = given("-f", "--file");
  const envFiles = given("--env-file").length > 0
    ? given("--env-file")
    : env.COMPOSE_ENV_FILES?.split(",") ?? [join(chosen ?? cwd, ".env")];
  const settings = { ...variablesIn(envFiles.map((file) => resolve(cwd, file))), ...env };
  const listed = flagged.length > 0
    ? flagged
    : settings.COMPOSE_FILE?.split(settings.COMPOSE_PATH_SEPARATOR || ":") ?? [];
  const files = listed.length > 0 ? listed : usualFiles(chosen ?? cwd);
  const [first] = files;
  // A pipe cannot be read here. If it does name the project, a name of its own costs less than sharing another's.
  if (
    first === undefined || REMOTE_FILE.test(first) ||
    files.some((file) => mayNameProject(textOf(resolve(cwd, file)) ?? ""))
  ) {
    return undefined;
  }
  const directory = chosen ?? (first === "-" ? cwd : dirname(resolve(cwd, first)));
  const naming = /^\s*(export\s+)?COMPOSE_PROJECT_NAME[ \t]*[=:][ \t]*["']?[^\s"'#]/m;
  const named = [...envFiles, join(directory, ".env")].some((file) => naming.test(textOf(resolve(cwd, file)) ?? ""));
  return named ? undefined : directory;
}

/** Whether the directory's own files may give a project this name. */
export function mentionsProject(directory: string, project: string): boolean {
  const naming = new RegExp(`(name["']?\\s*:|COMPOSE_PROJECT_NAME\\s*[=:])[^\\n]*\\b${RegExp.escape(project)}\\b`, "i");
  return [...usualFiles(directory), join(directory, ".env")].some((file) => naming.test(textOf(file) ?? ""));
}

function variablesIn(files: readonly string[]): Record<string, string | undefined> {
  return Object.assign({}, ...files.map((file) => parseEnv(textOf(file)?.replace(/^\uFEFF/, "") ?? "")));
}

function usualFiles(start: string): string[] {
  const present = (directory: string, names: readonly string[]): string[] =>
    names.map((name) => join(directory, name)).filter((path) => textOf(path) !== undefined);
  const directory = upFrom(start).find((one) => present(one, USUAL_FILES).length > 0);
  return directory === undefined ? [] : present(directory, [...USUAL_FILES, ...OVERRIDE_FILES]);
}
