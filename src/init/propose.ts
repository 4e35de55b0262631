// Looks at the project, and chooses what to start from.
import { basename, dirname, join } from "node:path";
import { parseEnv } from "node:util";
import { attempt, BosnError } from "../base/errors.ts";
import { decode } from "../base/text.ts";
import { USUAL_FILES } from "../compose/files.ts";
import { devContainerIn } from "../manifest/manifest_file.ts";
import { homeDirectory, type Host } from "../platform/host.ts";
import { realPath } from "../scope/workspace.ts";
import { languagesOf } from "./caches.ts";
import { readCompose } from "./compose_config.ts";
import { spelledFrom } from "./draft.ts";
import { stacksFromCompose } from "./from_compose.ts";
import { proposeFromDevContainer } from "./from_devcontainer.ts";
import { stackFromDockerfile, stackFromImage } from "./from_dockerfile.ts";
import type { Proposal } from "./render.ts";

const DOCKERFILES: readonly string[] = ["Dockerfile", "Containerfile"];

function namesIn(directory: string): string[] {
  return attempt(() => [...Deno.readDirSync(directory)].map(({ name }) => name)) ?? [];
}

export async function proposeFromCompose(host: Host, path: string, manifestDirectory: string): Promise<Proposal> {
  if (!attempt(() => Deno.statSync(path).isFile)) {
    throw new BosnError("init.failed", `${path} is not a file.`, "Point --compose at a Compose file.");
  }
  const composeDirectory = realPath(dirname(path));
  const file = join(composeDirectory, basename(path));
  const { stacks, omissions } = stacksFromCompose(await readCompose(host, file), {
    composeDirectory,
    manifestDirectory,
    home: homeDirectory(host),
    exists: (one) => attempt(() => Deno.statSync(one)) !== undefined,
    namesIn,
    textOf: (one) => attempt(() => Deno.readTextFileSync(one)) ?? "",
    variablesIn: (one) => attempt(() => Object.keys(parseEnv(Deno.readTextFileSync(one)))) ?? [],
  });
  if (stacks.length > 0) return { origin: spelledFrom(manifestDirectory, file), stacks, omissions };
  throw new BosnError(
    "init.failed",
    [`No service of ${path} can become a stack.`, ...omissions].join("\n  "),
    "Give one an image or a local Dockerfile, or run the file as it is with `bosn docker compose up`.",
  );
}

export async function proposeFromDirectory(host: Host, cwd: string, manifestDirectory: string): Promise<Proposal> {
  const directory = realPath(cwd);
  const project = { root: spelledFrom(manifestDirectory, directory), files: namesIn(directory) };
  const [dockerfile, compose] = [DOCKERFILES, USUAL_FILES].map((names) =>
    names.find((name) => project.files.includes(name))
  );
  if (dockerfile) {
    const stack = stackFromDockerfile(dockerfile, decode(Deno.readFileSync(join(directory, dockerfile))), project);
    const omissions = compose ? [`${compose}: to start from it, use \`bosn init --compose ${compose}\``] : [];
    if (devContainerIn(directory)) {
      omissions.push("devcontainer.json: to start from it, use `bosn init --devcontainer`");
    }
    return { origin: dockerfile, stacks: [stack], omissions };
  }
  if (compose) return await proposeFromCompose(host, join(directory, compose), manifestDirectory);
  if (devContainerIn(directory)) return await proposeFromDevContainer(host, directory, manifestDirectory);
  const [language] = languagesOf(project.files);
  if (language) {
    return { origin: `a ${language.name} project`, stacks: [stackFromImage(language.image, project)], omissions: [] };
  }
  throw new BosnError(
    "init.failed",
    `${directory} has no Dockerfile, no Compose file, and no Rust, Go, Python or Node project.`,
    'Pass --compose FILE, or write a bosn.toml of one line, such as `image = "alpine:3.20"`.',
  );
}
