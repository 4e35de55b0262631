// Asks Compose itself what a project declares, so that includes, anchors and variables mean what they mean to it.
import * as v from "valibot";
import { MINUTE } from "../base/clock.ts";
import { BosnError } from "../base/errors.ts";
import { decode, oneLine } from "../base/text.ts";
import { realDocker } from "../engine/real_docker.ts";
import type { Host } from "../base/platform/host.ts";

const text = v.optional(v.string());
const named = v.nullish(
  v.record(v.string(), v.nullish(v.object({ name: text, external: v.optional(v.unknown()) }), {})),
  {},
);
/** The names that a project gives to engine objects. */
export const DECLARED_NAMES = v.object({
  services: v.record(
    v.string(),
    v.object({
      image: text,
      container_name: text,
      build: v.optional(v.object({ tags: v.optional(v.array(v.string()), []) })),
    }),
  ),
  volumes: named,
  networks: named,
});
export type DeclaredNames = v.InferOutput<typeof DECLARED_NAMES>;

/** The first also works if a service that is not wanted lacks its `env_file`, but needs a recent Compose. */
const WAYS = [["--profile", "*", "config", "--no-env-resolution"], ["--profile", "*", "config"], ["config"]];

const READINGS_KEPT = 200;
/** Earlier answers, by schema and then by fingerprint. A reading costs as much as Compose's own start. */
const readings = new Map<unknown, Map<string, unknown>>();

/**
 * Returns the part of a project's configuration that `schema` describes. The rest may hold secrets, and is dropped.
 * `flags` are those before Compose's verb. A `fingerprint` of the project's inputs lets an earlier answer be used again.
 */
export async function readConfig<T>(
  host: Host,
  cwd: string,
  flags: readonly string[],
  schema: v.GenericSchema<unknown, T>,
  fingerprint: string | undefined,
): Promise<T> {
  const known = readings.getOrInsertComputed(schema, () => new Map()) as Map<string, T>;
  const key = `${fingerprint} ${host.env.COMPOSE_PROJECT_NAME}`;
  const answer = known.get(key) ?? await askCompose(host, cwd, flags, schema);
  if (known.size >= READINGS_KEPT) known.clear();
  if (fingerprint !== undefined) known.set(key, answer);
  return answer;
}

async function askCompose<T>(
  host: Host,
  cwd: string,
  flags: readonly string[],
  schema: v.GenericSchema<unknown, T>,
): Promise<T> {
  let cause = "";
  for (const way of WAYS) {
    const { argv: [program = "", ...args], env } = realDocker(host, ["compose", ...flags, ...way, "--format", "json"]);
    const options = { args, cwd, env: { ...host.env, ...env }, clearEnv: true, signal: AbortSignal.timeout(MINUTE) };
    const { success, stdout, stderr } = await new Deno.Command(program, options).output();
    const parsed = v.safeParse(v.pipe(v.string(), v.parseJson(), schema), decode(stdout));
    if (success && parsed.success) return parsed.output;
    cause = oneLine(decode(stderr).trim().split("\n").at(-1) || "its answer has a form that bosn does not know");
  }
  throw new BosnError("compose.failed", `Compose cannot read the project: ${cause}`, "Check `docker compose config`.");
}
