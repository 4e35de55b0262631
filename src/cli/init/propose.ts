// Looks at the project, and chooses what its manifest says. A Compose file or a devcontainer.json is pointed at, not
// translated, since bosn runs both as they are.
import { basename, dirname, join, resolve } from "node:path";
import { attempt, BosnError } from "../../base/errors.ts";
import { decode } from "../../base/text.ts";
import { USUAL_FILES } from "../../compose/files.ts";
import { devContainerIn } from "../../config/manifest/manifest_file.ts";
import { namesIn } from "../../base/platform/files.ts";
import { realPath } from "../../store/scope/workspace.ts";
import { languagesOf } from "./caches.ts";
import { spelledFrom, type StackDraft } from "./draft.ts";
import { stackFromDockerfile, stackFromImage } from "./from_dockerfile.ts";
import type { Proposal } from "./render.ts";

const DOCKERFILES: readonly string[] = ["Dockerfile", "Containerfile"];
const PLAIN_IMAGE = "alpine:3.20";

/** A stack for the project's commands, from its Dockerfile or else its language. Undefined if it has neither. */
function ownStack(directory: string, manifestDirectory: string): { origin: string; stack: StackDraft } | undefined {
  const project = { root: spelledFrom(manifestDirectory, directory), files: namesIn(directory) };
  const dockerfile = DOCKERFILES.find((name) => project.files.includes(name));
  if (dockerfile) {
    const text = decode(Deno.readFileSync(join(directory, dockerfile)));
    return { origin: dockerfile, stack: stackFromDockerfile(dockerfile, text, project) };
  }
  const [language] = languagesOf(project.files);
  return language && { origin: `a ${language.name} project`, stack: stackFromImage(language.image, project) };
}

/** Proposes one stack for the project's commands, with the Compose file's services beside it. */
export function proposeFromCompose(cwd: string, given: string, manifestDirectory: string): Proposal {
  const path = resolve(cwd, given);
  if (!attempt(() => Deno.statSync(path).isFile)) {
    throw new BosnError("init.failed", `${path} is not a file.`, "Point --compose at a Compose file.");
  }
  const directory = realPath(cwd);
  const stack = ownStack(directory, manifestDirectory)?.stack ??
    stackFromImage(PLAIN_IMAGE, { root: spelledFrom(manifestDirectory, directory), files: [] });
  const file = spelledFrom(manifestDirectory, join(realPath(dirname(path)), basename(path)));
  // Compose reads the override file unasked only while no file is named.
  const override = ["yaml", "yml"].map((extension) => file.replace(/\.ya?ml$/, `.override.${extension}`))
    .find((one) =>
      USUAL_FILES.includes(basename(file)) && attempt(() => Deno.statSync(resolve(manifestDirectory, one)))
    );
  const files = override ? [file, override] : file;
  stack.set(["compose_file"], files, "Its services start beside the sandbox, which reaches them by name.");
  return { origin: file, stack, omissions: [] };
}

/** Proposes a manifest with no stack, which means the devcontainer.json beside it. */
export function proposeFromDevContainer(cwd: string, manifestDirectory: string): Proposal {
  const directory = realPath(cwd);
  const path = devContainerIn(directory);
  if (!path) {
    const message = `${join(directory, ".devcontainer")} has no single devcontainer.json.`;
    throw new BosnError("init.failed", message, "Leave out --devcontainer.");
  }
  if (directory !== manifestDirectory) {
    const message = `A manifest finds ${path} only if it is in ${directory}.`;
    throw new BosnError("init.failed", message, "Give --output a file in that directory.");
  }
  return { origin: spelledFrom(manifestDirectory, path), omissions: [] };
}

/** Starts from the first that the directory has of a Dockerfile, a Compose file, a devcontainer.json and a language. */
export function proposeFromDirectory(cwd: string, manifestDirectory: string): Proposal {
  const directory = realPath(cwd);
  const files = namesIn(directory);
  const compose = USUAL_FILES.find((name) => files.includes(name));
  const hasDevContainer = devContainerIn(directory) !== undefined;
  if (!DOCKERFILES.some((name) => files.includes(name))) {
    if (compose) return proposeFromCompose(directory, compose, manifestDirectory);
    if (hasDevContainer) return proposeFromDevContainer(directory, manifestDirectory);
  }
  const own = ownStack(directory, manifestDirectory);
  if (!own) {
    throw new BosnError(
      "init.failed",
      `${directory} has no Dockerfile, no Compose file, and no Rust, Go, Python or Node project.`,
      `Pass --compose FILE, or write a bosn.toml of one line, such as \`image = "${PLAIN_IMAGE}"\`.`,
    );
  }
  const omissions = [
    ...compose ? [`${compose}: to start its services too, add \`compose_file = "${compose}"\``] : [],
    ...hasDevContainer ? ["devcontainer.json: to start from it, use `bosn init --devcontainer`"] : [],
  ];
  return { ...own, omissions };
}
