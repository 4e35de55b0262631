import { posix, resolve } from "node:path";
import { isCachePlace } from "../model/cache_places.ts";
import { pathBelow } from "../scope/workspace.ts";
import type { ComposeModel, Service, ServiceMount } from "./compose_model.ts";
import { spelledFrom, type StackDraft } from "./draft.ts";
import { readTemplate } from "./template.ts";

/** The project's files, as seen from its Compose file. */
export interface ProjectFiles {
  readonly composeDirectory: string;
  readonly manifestDirectory: string;
  readonly home: string;
  exists(path: string): boolean;
  /** Empty for anything but a readable directory. */
  namesIn(directory: string): string[];
  textOf(path: string): string;
  /** The names that an env file sets, never the values. */
  variablesIn(path: string): string[];
}

export interface Bound {
  readonly path: string;
  readonly destination: string;
  readonly readonly: boolean;
  /** As the Compose file has it. */
  readonly written?: string;
}

/** Undefined if it depends on a variable that only the user's environment has. */
export function pathText(template: string, { composeDirectory, home }: ProjectFiles): string | undefined {
  return readTemplate(template, new Map([["PWD", composeDirectory], ["HOME", home]])).text;
}

/** At each colon but that of a Windows drive. `a:/b` alone is the volume `a` at /b. */
export function splitMount(text: string): string[] {
  return text.split(/(?<!^[a-z](?=:\\|:\/[^:]*:\/)):/i);
}

function longForm(mount: string | ServiceMount, project: ProjectFiles): ServiceMount | undefined {
  if (typeof mount === "string") {
    const text = pathText(mount, project);
    const [source, target, options = ""] = text === undefined ? [] : splitMount(text);
    if (source === undefined) return undefined;
    return target ? { source, target, read_only: String(options.split(",").includes("ro")) } : { target: source };
  }
  const [source, target] = [mount.source, mount.target].map((text) => pathText(text ?? "", project));
  return source === undefined || !target?.startsWith("/") ? undefined : { ...mount, source, target };
}

/** Returns the binds that were carried. */
export function carryMounts(stack: StackDraft, service: Service, model: ComposeModel, project: ProjectFiles): Bound[] {
  const bound: Bound[] = [];
  const tmpfs = service.tmpfs.map((entry) => entry.split(":")[0] ?? "");
  if (service.tmpfs.some((entry) => entry.includes(":"))) stack.omit("the options of tmpfs mounts");
  for (const [index, written] of service.volumes.entries()) {
    const mount = longForm(written, project);
    if (!mount) {
      const text = typeof written === "string" ? written : `${written.source ?? ""}:${written.target ?? ""}`;
      const cause = readTemplate(text).variables.join(", ") || "a variable";
      stack.omit(`entry ${index + 1} of volumes: it depends on ${cause}`);
      continue;
    }
    const [source, destination, readonly] = [mount.source ?? "", mount.target ?? "", mount.read_only === "true"];
    // Compose takes a source that starts with a variable for a volume's name.
    const type = /^([.~/\\]|[a-z]:)/i.test(source) ? "bind" : mount.type ?? "volume";
    if (type === "tmpfs") tmpfs.push(destination);
    else if (type === "volume") carryVolume(stack, source, destination, model);
    else if (type !== "bind") stack.omit(`the mount at ${destination}: bosn has none of type ${type}`);
    else {
      const bind = { path: hostPath(source, project), destination, readonly, written: source };
      if (carryBind(stack, bind, project)) bound.push(bind);
    }
    if (type === "volume" && readonly) stack.omit(`read_only at ${destination}: volumes are always writable`);
  }
  stack.set(["tmpfs"], tmpfs.filter((path) => stack.claim(path)));
  return bound;
}

function hostPath(source: string, { composeDirectory, home }: ProjectFiles): string {
  return resolve(composeDirectory, source.replace(/^~(?=\/|$)/, () => home));
}

function carryBind(
  stack: StackDraft,
  { path, destination, readonly, written = "" }: Bound,
  project: ProjectFiles,
): boolean {
  // A place outside the project stays where it is, wherever a worktree may be.
  const isFixed = /^[/~]/.test(written) && pathBelow(project.manifestDirectory, path) === undefined;
  const inHome = pathBelow(project.home, path);
  const spelled = !isFixed ? spelledFrom(project.manifestDirectory, path) : inHome === undefined ? path : `~/${inHome}`;
  if (project.exists(path)) return stack.addMount(spelled, destination, readonly);
  const remedy = readonly ? "create and mount it" : "create and mount it, or keep that data in a volume";
  stack.omit(`the bind at ${destination}: its source ${spelled} does not exist; ${remedy}`);
  return false;
}

/** Compose binds these files read-only, and settings such as `POSTGRES_PASSWORD_FILE` point at them. */
export function carryGrants(stack: StackDraft, service: Service, model: ComposeModel, project: ProjectFiles): void {
  for (const [kind, directory] of [["secrets", "/run/secrets"], ["configs", "/"]] as const) {
    for (const { source, target } of service[kind]) {
      const [file, place] = [model[kind][source]?.file ?? "", target || source].map((text) => pathText(text, project));
      if (file && place) {
        const bind = { path: hostPath(file, project), destination: posix.resolve(directory, place), readonly: true };
        carryBind(stack, bind, project);
      } else stack.omit(`${source} of ${kind}: only a file at a known path can be mounted`);
    }
  }
}

function carryVolume(stack: StackDraft, name: string, destination: string, { services, volumes }: ComposeModel): void {
  if (name === "") {
    const why = "Filled from the image, and replaced with it.";
    return void stack.addVolume(destination, { scope: "spec", destination }, why);
  }
  const { external, driver, driver_opts } = volumes[name] ?? {};
  if (external || driver_opts || (driver ?? "local") !== "local") {
    return stack.omit(`volume ${name}: it is external or has a driver, and bosn mounts only its own`);
  }
  if (isCachePlace(destination)) stack.addVolume(name, { scope: "stack", destination });
  else {
    const why = "Pinned, so never collected. Drop the pin if this is only a cache.";
    stack.addVolume(name, { scope: "stack", destination, pinned: true }, why);
  }
  const users = Object.values(services).filter((service) =>
    service.volumes.some((mount) => typeof mount !== "string" && mount.source === name)
  );
  if (users.length > 1) stack.omit(`the sharing of volume ${name}: each stack has its own`);
}
