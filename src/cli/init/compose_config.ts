// Compose reads its own format: anchors, `extends`, `include`. It is shown no variable, so it can print no secret.
import * as v from "valibot";
import { SECOND } from "../../base/clock.ts";
import { BosnError } from "../../base/errors.ts";
import { decode } from "../../base/text.ts";
import type { Environment, Host } from "../../platform/host.ts";
import { isShim, programsOnPath } from "../shims/lookup.ts";
import { type Assignment, COMPOSE_MODEL, type ComposeModel } from "./compose_model.ts";

/** What Docker's CLI needs to start and find its plugin. */
const NEEDED = /^(PATH|PATHEXT|HOME|DOCKER_CONFIG|USERPROFILE|SystemRoot|ProgramData|ProgramFiles)$/i;
/** Earlier versions print the content of `env_file` as if the Compose file had it. */
const OLDEST_MINOR_OF_2 = 26;
const WITHIN_MS = 60 * SECOND;

async function run([program = "", ...args]: readonly string[], env: Environment): Promise<Deno.CommandOutput> {
  const signal = AbortSignal.timeout(WITHIN_MS);
  return await new Deno.Command(program, { args, env, clearEnv: true, stdin: "null", signal }).output();
}

async function findCompose(host: Host, env: Environment): Promise<string[]> {
  for (const [name, ...args] of [["docker", "compose"], ["docker-compose"]] as const) {
    const program = programsOnPath(host, name).find((path) => !isShim(path, name));
    const answer = program && await run([program, ...args, "version", "--short"], env).catch(() => undefined);
    if (!program || !answer || !answer.success) continue;
    const [, major, minor] = /^v?(\d+)\.(\d+)/.exec(decode(answer.stdout)) ?? [];
    if (major !== "1" && !(major === "2" && Number(minor) < OLDEST_MINOR_OF_2)) return [program, ...args];
  }
  throw new BosnError(
    "init.failed",
    `Reading a Compose file needs Docker Compose 2.${OLDEST_MINOR_OF_2} or later, and none was found.`,
    "Install Docker's CLI and its Compose plugin, then check `docker compose version`.",
  );
}

export async function readCompose(host: Host, path: string): Promise<ComposeModel> {
  const env = Object.fromEntries(Object.entries(host.env).filter(([name]) => NEEDED.test(name)));
  const compose = await findCompose(host, env);
  const noVariables = host.os === "windows" ? "NUL" : "/dev/null";
  const flags = ["--file", path, "--env-file", noVariables, "--project-name", "bosn", "--profile", "*"];
  const ask = async (variables: Environment): Promise<ComposeModel> => {
    const answer = await run([...compose, ...flags, "config", "--no-interpolate", "--format", "json"], variables);
    if (answer.success) return parseModel(path, decode(answer.stdout));
    const reason = decode(answer.stderr).trim() || "it did not finish";
    throw new BosnError("init.failed", `Compose cannot read ${path}: ${reason}`, "Mend the file, and try again.");
  };
  // A name without a value is still filled in, even from the .env of an included file. The environment outranks
  // those, so on a second reading every name stands for itself.
  const names = Object.values((await ask(env)).services)
    .flatMap(({ environment, build }) => [...environment, ...build?.args ?? []]).map(([name]) => name)
    .filter((name) => /^[A-Za-z_]\w*$/.test(name) && !/^(DOCKER|COMPOSE)_(?!.*(PASS|TOKEN|SECRET))/.test(name));
  const model = await ask({ ...Object.fromEntries(names.map((name) => [name, `\${${name}}`])), ...env });
  // Those that the CLI itself needs could not.
  const unfilled = ([name, value]: Assignment): Assignment => [name, value === env[name] ? null : value];
  for (const service of Object.values(model.services)) {
    service.environment = service.environment.map(unfilled);
    if (service.build) service.build.args = service.build.args.map(unfilled);
  }
  return model;
}

function parseModel(path: string, json: string): ComposeModel {
  const parsed = v.safeParse(v.pipe(v.string(), v.parseJson(), COMPOSE_MODEL), json);
  if (parsed.success) return parsed.output;
  // The issue's own message would quote the value.
  throw new BosnError(
    "init.failed",
    `Compose described ${path} in a form that bosn does not know, at ${v.getDotPath(parsed.issues[0]) ?? "the top"}.`,
    "Write that part in Compose's long syntax, or write bosn.toml by hand.",
  );
}
