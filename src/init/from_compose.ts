import { resolve } from "node:path";
import { attempt } from "../base/errors.ts";
import { isTable } from "../platform/toml_file.ts";
import { languagesOf, proposeCaches } from "./caches.ts";
import { carryBuildArguments, carryEnvironment } from "./compose_environment.ts";
import type { Build, ComposeModel, Service } from "./compose_model.ts";
import { type Bound, carryGrants, carryMounts, pathText, type ProjectFiles } from "./compose_mounts.ts";
import { carryPorts } from "./compose_ports.ts";
import { freeName, spelledFrom, StackDraft } from "./draft.ts";
import { DEVELOPMENT_STAGE, readStages } from "./from_dockerfile.ts";
import type { Proposal } from "./render.ts";
import { readTemplate } from "./template.ts";

const CARRIED: readonly string[] =
  "image build platform user working_dir environment env_file volumes tmpfs ports networks secrets configs".split(" ");
const CARRIED_OF_BUILD: readonly string[] = ["context", "dockerfile", "target", "args"];

/** Commands are never copied: a password on a command line cannot be told from any other word. */
const ADVICE: Readonly<Record<string, string>> = {
  command: "put it in `start`, after the image's entrypoint, or in a task",
  entrypoint: "put it in `start`",
  healthcheck: "put its command in `ready`",
  develop: "mount the paths that it syncs",
};

export function stacksFromCompose(model: ComposeModel, project: ProjectFiles): Omit<Proposal, "origin"> {
  const stacks: StackDraft[] = [];
  const omissions: string[] = [];
  for (const [name, service] of Object.entries(model.services)) {
    const stack = new StackDraft(freeName(name, (one) => stacks.some((other) => other.name === one)));
    const build = service.build ?? buildOfImage(service.image, model);
    const context = build ? carryBuild(stack, build, project) : undefined;
    if (context === undefined && !carryImage(stack, service.image ?? "")) {
      omissions.push(`service ${name}: ${stack.omissions[0] ?? "its image depends on a variable without a default"}`);
      continue;
    }
    const bound = carrySettings(stack, service, model, project);
    proposeServiceCaches(stack, service, context, bound, project);
    stacks.push(stack);
  }
  if (stacks.length > 1) {
    omissions.push("networking: stacks do not reach each other by name; `compose_file` gives one the services");
  }
  if (stacks.length > 0) {
    omissions.push(
      "running the services: a stack runs only what `start` lists; `bosn docker compose up` runs them all",
    );
  }
  // Commands most likely belong where the project's own code is.
  const rank = (stack: StackDraft): number =>
    (stack.has("dockerfile") ? 2 : 0) + (stack.has("family") ? 1 : 0) - (runsOnce(stack.name, model) ? 4 : 0);
  return { stacks: stacks.toSorted((a, b) => rank(b) - rank(a)), omissions };
}

/** An image that another service builds is in no registry, or is someone else's there. */
function buildOfImage(image: Service["image"], { services }: ComposeModel): Service["build"] {
  const nameOf = (written: string): string => (readTemplate(written).text ?? written).replace(/:latest$/, "");
  if (!image) return undefined;
  return Object.values(services).find((one) => one.build && one.image && nameOf(one.image) === nameOf(image))?.build;
}

function carryImage(stack: StackDraft, template: string): boolean {
  const { text, variables } = readTemplate(template);
  const image = (text ?? readTemplate(template.replace(/:[\w.-]*\$[^/]*$/, "")).text)?.trim();
  if (!image) return false;
  stack.set(["image"], image);
  if (text === undefined) stack.omit(`the image's tag, made from ${variables.join(", ")}: add it, or "latest" is used`);
  return true;
}

/** Returns the context's path, if the build could be carried. */
function carryBuild(stack: StackDraft, build: Build, project: ProjectFiles): string | undefined {
  const [context, dockerfile] = [build.context ?? ".", build.dockerfile ?? "Dockerfile"].map((text) =>
    pathText(text, project)
  );
  const refuse = (reason: string): undefined => void stack.omit(`its build, ${reason}`);
  if (build.dockerfile_inline !== undefined) return refuse("whose Dockerfile is inline");
  if (context === undefined || dockerfile === undefined) return refuse("whose paths depend on a variable");
  // A URL may hold a token, so it is not repeated.
  if (/:\/|^git@|@[\w.-]+[:/].*\.git/.test(context.slice(2))) return refuse("whose context is remote");
  const contextPath = resolve(project.composeDirectory, context);
  const dockerfilePath = resolve(contextPath, dockerfile);
  const spelled = spelledFrom(project.manifestDirectory, dockerfilePath);
  if (!project.exists(dockerfilePath)) return refuse(`as ${spelled} does not exist`);

  stack.set(["dockerfile"], spelled);
  stack.set(["context"], spelledFrom(project.manifestDirectory, contextPath));
  const stated = build.target ? readTemplate(build.target).text ?? "" : undefined;
  const better = betterStage(stated, project.textOf(dockerfilePath));
  if (better) stack.set(["target"], better, "The stage that seems to have the tools.");
  else if (stated !== undefined) stack.setIfValid("target", stated);
  carryBuildArguments(stack, build.args);
  for (const key of otherKeys(build, CARRIED_OF_BUILD)) stack.omit(`build.${key}`);
  return contextPath;
}

/** A Compose file is often for production, where the image has no tools or not even a shell. */
function betterStage(stated: string | undefined, dockerfile: string): string | undefined {
  const { stages, usable, stage } = attempt(() => readStages("Dockerfile", dockerfile)) ?? {};
  const built = stated ? stages?.named(stated) : stages?.all.at(-1);
  if (!built || !stage || built === stage || DEVELOPMENT_STAGE.test(built.name ?? "")) return undefined;
  return !usable?.includes(built) || DEVELOPMENT_STAGE.test(stage.name ?? "") ? stage.name : undefined;
}

function runsOnce(name: string, { services }: ComposeModel): boolean {
  const isAwaited = Object.values(services).some(({ depends_on: needs }) =>
    isTable(needs) && JSON.stringify(needs[name] ?? "").includes("completed")
  );
  const words = `${name} ${services[name]?.profiles ?? ""}`;
  return isAwaited || /(^|[-_ ,])(migrat\w*|init|setup|seed\w*|tools?)($|[-_ ,])/.test(words);
}

function otherKeys(table: object, carried: readonly string[]): string[] {
  return Object.keys(table).filter((key) => !carried.includes(key) && !key.startsWith("x-"));
}

function carrySettings(stack: StackDraft, service: Service, model: ComposeModel, project: ProjectFiles): Bound[] {
  const { platform, user, working_dir: workdir } = service;
  for (const [key, written] of [["platform", platform], ["user", user], ["workdir", workdir]] as const) {
    if (!written) continue;
    const { text, variables } = readTemplate(written);
    if (key === "user" && variables.some((name) => /UID$|USER_?ID$/.test(name))) stack.set([key], "host");
    else if (text === undefined) stack.omit(`${key}: it depends on a variable without a default`);
    else stack.setIfValid(key, text);
  }
  carryPorts(stack, service.ports);
  const bound = carryMounts(stack, service, model, project);
  carryGrants(stack, service, model, project);

  const envFiles = service.env_file.map((path) => resolve(project.composeDirectory, pathText(path, project) ?? path));
  for (const path of envFiles) {
    stack.omit(`the values in ${spelledFrom(project.manifestDirectory, path)}: export them`);
  }
  carryEnvironment(stack, service.environment, envFiles.flatMap((path) => project.variablesIn(path)));

  const others = otherKeys(service, CARRIED);
  if (Object.keys(service.networks).some((name) => name !== "default")) others.push("networks");
  for (const key of others.filter((key) => ADVICE[key])) stack.omit(`${key}: ${ADVICE[key]}`);
  const plain = others.filter((key) => !ADVICE[key]).sort();
  if (plain.length > 0) stack.omit(plain.join(", "));
  return bound;
}

/** A database that merely mounts the project gets no caches. */
function proposeServiceCaches(
  stack: StackDraft,
  { image, user }: Service,
  context: string | undefined,
  bound: readonly Bound[],
  project: ProjectFiles,
): void {
  if (context === undefined && !/rust|node|python|golang|\buv\b/.test(image ?? "")) return;
  const source = bound.find(({ path }) => languagesOf(project.namesIn(path)).length > 0);
  const directory = source?.path ?? context;
  if (directory === undefined) return;
  proposeCaches(stack, {
    files: project.namesIn(directory),
    mountedAt: source?.readonly ? undefined : source?.destination,
    user: user ? readTemplate(user).text ?? "host" : undefined,
  });
}
