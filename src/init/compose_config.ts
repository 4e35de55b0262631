// Compose reads its own format: anchors, `extends`, `include`. It is shown no variable, so it can print no secret.
import { dirname } from "node:path";
import * as v from "valibot";
import { SECOND } from "../base/clock.ts";
import { BosnError } from "../base/errors.ts";
import { decode } from "../base/text.ts";
import { isShim, programsOnPath } from "../integrations/shims/lookup.ts";
import type { Environment, Host } from "../platform/host.ts";
import { type Assignment, COMPOSE_MODEL, type ComposeModel } from "./compose_model.ts";
import { withoutColonOperators } from "./template.ts";

/** What Docker's CLI needs to start and find its plugin. */
const NEEDED = /^(PATH|PATHEXT|HOME|DOCKER_CONFIG|USERPROFILE|SystemRoot|ProgramData|ProgramFiles)$/i;
/** Earlier versions print the content of `env_file` as if the Compose file had it. */
const OLDEST_MINOR_OF_2 = 26;
const WITHIN_MS = 60 * SECOND;

async function run(
  [program = "", ...args]: readonly string[],
  env: Environment,
  input: string = "",
): Promise<Deno.CommandOutput> {
  const signal = AbortSignal.timeout(WITHIN_MS);
  const piped = { stdin: "piped", stdout: "piped", stderr: "piped" } as const;
  const child = new Deno.Command(program, { args, env, clearEnv: true, signal, ...piped }).spawn();
  // A program that stops reading says why in its output.
  const fed = new Blob([input]).stream().pipeTo(child.stdin).catch(() => {});
  return (await Promise.all([child.output(), fed]))[0];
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
  const text = withoutColonOperators(decode(Deno.readFileSync(path)));
  const noVariables = host.os === "windows" ? "NUL" : "/dev/null";
  const project = ["--file", "-", "--project-directory", dirname(path), "--project-name", "bosn", "--profile", "*"];
  const config = ["--env-file", noVariables, "config", "--no-interpolate", "--format", "json"];
  const { success, stdout, stderr } = await run([...compose, ...project, ...config], env, text);
  if (!success) {
    const reason = decode(stderr).trim() || "it did not finish";
    throw new BosnError("init.failed", `Compose cannot read ${path}: ${reason}`, "Fix the file, and try again.");
  }
  const model = parseModel(path, decode(stdout));
  // Compose still fills in a listed name that has no value, from an included file's .env, and leaves no trace of it.
  const includes = /\binclude["']?\s*:/.test(text);
  const unfilled = ([name, value, listed]: Assignment): Assignment => {
    const filled = value === env[name] || (includes && listed && !text.includes(`${name}=${value}`));
    return [name, filled ? null : value];
  };
  for (const service of Object.values(model.services)) {
    service.environment = service.environment.map(unfilled);
    if (service.build) service.build.args = service.build.args.map(unfilled);
  }
  return { ...model, services: inWrittenOrder(model.services, text) };
}

/** Compose sorts by name, which would make `db` the default stack. Those written elsewhere come last. */
export function inWrittenOrder<T>(services: Record<string, T>, text: string): Record<string, T> {
  const [, below = ""] = text.split(/^services:.*$/m);
  const keys = [...below.matchAll(/^( +)["']?([\w.-]+)["']?:/gm)];
  const written = keys.filter(([, indent]) => indent === keys[0]?.[1]).map(([, , name]) => name);
  const place = (name: string): number => written.includes(name) ? written.indexOf(name) : written.length;
  return Object.fromEntries(Object.entries(services).sort(([a], [b]) => place(a) - place(b)));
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
