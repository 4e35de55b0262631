// Finds the env files that a Compose project reads.
import { dirname, join, resolve } from "node:path";
import * as v from "valibot";
import { type ProjectPlace, readDocuments, textOf } from "./files.ts";

/** Compose takes one path, a list of them, or a list of entries that have a `path`. */
const paths = v.fallback(
  v.union([
    v.pipe(v.string(), v.transform((path) => [path])),
    v.array(v.union([v.string(), v.pipe(v.object({ path: v.string() }), v.transform(({ path }) => path))])),
  ]),
  [],
);
const service = v.object({
  env_file: paths,
  extends: v.fallback(v.object({ file: paths }), { file: [] }),
});
const included = v.union([
  v.pipe(v.string(), v.transform((path) => ({ path: [path], env_file: [], project_directory: [] }))),
  v.object({ path: paths, env_file: paths, project_directory: paths }),
]);
const DOCUMENT = v.object({
  include: v.fallback(v.array(included), []),
  services: v.fallback(v.record(v.string(), v.fallback(service, { env_file: [], extends: { file: [] } })), {}),
});

/** The absolute paths, whether or not the files exist. Files that are included or extended are followed. */
export function envFilesOf({ directory, files, settingsFiles, filled }: ProjectPlace): string[] {
  const found = new Set(settingsFiles);
  // Each Compose file, with the directory that its relative paths start from.
  const pending = new Map(files.map((file) => [file, directory]));
  for (const [file, base] of pending) {
    const at = (path: string): string => resolve(base, filled(path));
    for (const { include, services } of readDocuments(textOf(file) ?? "", DOCUMENT)) {
      for (const { env_file, extends: { file: extended } } of Object.values(services)) {
        for (const path of env_file) found.add(at(path));
        for (const path of extended) pending.getOrInsert(at(path), dirname(at(path)));
      }
      for (const { path: [first, ...more], env_file, project_directory: [stated] } of include) {
        if (first === undefined) continue;
        const project = stated === undefined ? dirname(at(first)) : at(stated);
        for (const path of env_file.length > 0 ? env_file.map(at) : [join(project, ".env")]) found.add(path);
        for (const path of [first, ...more]) pending.getOrInsert(at(path), project);
      }
    }
  }
  return [...found];
}

/** A line that sets the project's name, in any form that Compose reads. A byte order mark before it stays. */
const PROJECT_NAME_LINE =
  /(?<=^(?:\xEF\xBB\xBF)?)[ \t]*(?:export[ \t]+)?COMPOSE_PROJECT_NAME[ \t]*[=:].*(?:\r?\n|\r)?/gm;

/**
 * Leaves the main checkout's project name out of an env file. `ownName` takes its place if other lines refer to it, or if
 * `isNameNeeded`. `text` is read as Latin-1, so that every other byte is kept as it is.
 */
export function withoutProjectName(text: string, ownName: string, isNameNeeded: boolean = false): string {
  const without = text.replace(PROJECT_NAME_LINE, "");
  const isReferredTo = without !== text && /\$\{?COMPOSE_PROJECT_NAME\b/.test(without);
  return isNameNeeded || isReferredTo
    ? without.replace(/^(\xEF\xBB\xBF)?/, `$1COMPOSE_PROJECT_NAME=${ownName}\n`)
    : without;
}
