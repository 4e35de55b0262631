// Finds out, as Compose would, where a project is and what it is called.
import { basename, dirname, join, resolve } from "node:path";
import * as v from "valibot";
import { attempt } from "../base/errors.ts";
import { sha256 } from "../base/hash.ts";
import { CHOSEN_PROJECT } from "../engine/client_variables.ts";
import { interpolate, parseDotenv } from "../config/manifest/dotenv.ts";
import { upFrom } from "../config/manifest/manifest_file.ts";
import type { Environment } from "../base/platform/host.ts";

import { type Document as YamlDocument, parseAllDocuments } from "yaml";

export const USUAL_FILES = ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"];
/** In the order in which Compose prefers them. */
const PREFERRED_FILES = ["compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"];
const OVERRIDE_FILES = [
  "compose.override.yml",
  "compose.override.yaml",
  "docker-compose.override.yml",
  "docker-compose.override.yaml",
];
const REMOTE_FILE = /^(\w+:\/\/|git@)/;

const MOST_ALIASES = 10_000;
const SWITCHES = ["--all-resources", "--compatibility", "--dry-run", "--verbose", "--no-ansi", "--help"];

export function textOf(path: string): string | undefined {
  // Reading a pipe would take its content from Compose.
  return attempt(() => Deno.statSync(path).isFile ? Deno.readTextFileSync(path) : undefined);
}

const text = v.fallback(v.optional(v.string()), undefined);
const named = v.fallback(
  v.record(v.string(), v.fallback(v.object({ name: text, external: v.optional(v.unknown()) }), {})),
  {},
);
const service = v.object({
  container_name: text,
  image: text,
  extends: v.optional(v.unknown()),
  build: v.fallback(v.object({ tags: v.array(v.string()) }), { tags: [] }),
});
/** Compose itself reports what is wrong with a file, so a part in another form counts as absent. */
const DOCUMENT = v.object({
  name: text,
  include: v.optional(v.unknown()),
  volumes: named,
  networks: named,
  services: v.fallback(v.record(v.string(), v.fallback(service, { build: { tags: [] } })), {}),
});
type Document = v.InferOutput<typeof DOCUMENT>;

function documentsIn(yaml: string): Document[] {
  return readDocuments(yaml, DOCUMENT);
}

/** Reads the part of a Compose file that `schema` describes. Every value is read as text, as Compose reads a name. */
export function readDocuments<T>(yaml: string, schema: v.GenericSchema<unknown, T>): T[] {
  const options = { schema: "failsafe", merge: true, uniqueKeys: false, logLevel: "silent" } as const;
  const read = (document: YamlDocument): T | undefined =>
    attempt(() => v.parse(schema, document.toJS({ maxAliasCount: MOST_ALIASES })));
  return (attempt(() => parseAllDocuments(yaml.replace(/\r\n?/g, "\n"), options)) ?? []).flatMap((document) =>
    read(document) ?? []
  );
}

function namesWrittenIn({ volumes, networks, services }: Document): string[] {
  return [
    ...[...Object.values(volumes), ...Object.values(networks)].map(({ name }) => name),
    ...Object.values(services).flatMap(({ container_name, image, build }) => [container_name, image, ...build.tags]),
  ].filter((name) => name !== undefined);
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
  /** The `name` in its files, if no variable has a part in it. */
  readonly fixedName?: string;
  /** By `-p`, which nothing overrides. */
  readonly isFlagged: boolean;
  /** False if a file is a pipe, which only one reader gets. */
  readonly isReadable: boolean;
  /** A hash of the directory, flags, files and variables. Absent if the files use `include` or `extends`. */
  readonly fingerprint?: string;
  /** The values of `name`, `container_name` and `image` in its files, without tags. */
  readonly writtenNames: readonly string[];
  readonly volumeKeys: readonly string[];
  /** The files and directories that it was read from, or would be if they existed. */
  readonly sources: readonly string[];
  /** Whether `sources` and Compose's own variables alone decide the project's name, and the names of its objects. */
  readonly isNameStatic: boolean;
  readonly areNamesStatic: boolean;
  /** The names of the volumes that its files call external. */
  readonly externalNames: readonly string[];
  /** The networks and volumes that its files give a name. */
  readonly givenNames: readonly { readonly key: string; readonly name: string }[];
  /** Whether a variable has a part in the `name` in its files. */
  readonly isNamedByVariable: boolean;
  /** Its Compose files, and the env files from which Compose takes its own variables. */
  readonly files: readonly string[];
  readonly settingsFiles: readonly string[];
  /** Puts the project's variables into a value from its files. */
  filled(value: string): string;
}

/**
 * Finds the directory and the name of the project that a call of Compose means. Undefined if there is no project here.
 * `args` are those after `compose`.
 */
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
  // A file that is a pipe cannot be read here, so any `name:` in it counts as absent.
  const texts = files.map((file) => textOf(resolve(cwd, file)));
  const documents = texts.flatMap((yaml) => documentsIn(yaml ?? ""));
  const written = documents.findLast((document) => document.name)?.name;
  const filled = (value: string): string => attempt(() => interpolate(value, (one) => variables[one])) ?? value;
  const flag = given("-p", "--project-name").at(-1);
  const name = flag ?? ((exported !== env[CHOSEN_PROJECT] && exported) || variables.COMPOSE_PROJECT_NAME ||
    (written && normalised(filled(written))) || undefined);
  const all = texts.join("\0");
  const used = Object.entries(variables).filter(([one]) => one.startsWith("COMPOSE_") || all.includes(one));
  const drawsOnOthers = documents.some(({ include, services }) =>
    include || Object.values(services).some((one) => one.extends)
  );
  const fingerprint = drawsOnOthers ? undefined : sha256(JSON.stringify([directory, flags, all, used]));
  const writtenNames = documents.flatMap(namesWrittenIn).filter((one) => !one.includes("COMPOSE_PROJECT_NAME"))
    .map((one) => filled(one).replace(/:[^/]*$/, ""));
  const fixedName = written && !written.includes("$") ? normalised(written) : undefined;
  const settingsFiles = [join(directory, ".env"), ...envFiles];
  const searched = upFrom(chosen ?? cwd).filter((one) =>
    one.length >= Math.min(directory.length, dirname(first).length)
  )
    .flatMap((one) => [...USUAL_FILES, ...OVERRIDE_FILES].map((file) => join(one, file)));
  const isReadable = !texts.includes(undefined);
  const volumeKeys = documents.flatMap(({ volumes }) => Object.keys(volumes));
  return {
    directory,
    name,
    fixedName,
    isFlagged: flag !== undefined,
    isReadable,
    fingerprint,
    writtenNames,
    volumeKeys,
    sources: [...files.map((file) => resolve(cwd, file)), ...settingsFiles, ...listed.length > 0 ? [] : searched],
    isNameStatic: isReadable && !written?.includes("$") &&
      !settingsFiles.some((file) => /COMPOSE_.*\$/.test(textOf(file) ?? "")),
    areNamesStatic: !drawsOnOthers && !documents.flatMap(namesWrittenIn).some((one) => one.includes("$")),
    externalNames: documents.flatMap(({ volumes }) => Object.entries(volumes))
      .filter(([, { external }]) => external !== undefined && external !== "false")
      .map(([key, { name = key }]) => filled(name)),
    givenNames: documents.flatMap(({ networks, volumes }) => [...Object.entries(networks), ...Object.entries(volumes)])
      .flatMap(([key, { name }]) => name ? [{ key, name: filled(name) }] : []),
    isNamedByVariable: written?.includes("$") ?? false,
    files: files.map((file) => resolve(cwd, file)),
    settingsFiles,
    filled,
  };
}

/** Undefined if there is no project, or the user has named it. */
export function unnamedProjectDirectory(cwd: string, env: Environment, args: readonly string[]): string | undefined {
  const found = findProject(cwd, env, args);
  return found?.name === undefined ? found?.directory : undefined;
}

/** A project's name as Compose writes it. */
function normalised(name: string): string {
  return name.toLowerCase().replace(/[^a-z0-9_-]/g, "").replace(/^[_-]+/, "");
}

/** The name that Compose gives a project which nothing else names. */
export function usualName(directory: string): string {
  return normalised(basename(directory));
}

/** The name of the project that a plain `docker compose` in this directory means. Undefined if it finds no file. */
export function projectNameIn(directory: string): string | undefined {
  const found = findProject(directory, {}, []);
  return found && (found.name ?? usualName(found.directory));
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
  return directory === undefined
    ? []
    : [PREFERRED_FILES, OVERRIDE_FILES].flatMap((names) => present(directory, names).slice(0, 1));
}
