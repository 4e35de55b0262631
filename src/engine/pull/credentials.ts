// Finds a registry login where Docker's CLI would. Errors never quote a file's or a helper's text, which may be secret.
import * as v from "valibot";
import { SECOND } from "../../base/clock.ts";
import { attempt, BosnError, messageOf } from "../../base/errors.ts";
import { decode, encode } from "../../base/text.ts";
import { formatDuration } from "../../base/units.ts";
import { below, type Host } from "../../base/platform/host.ts";
import { configDirectory } from "../client_variables.ts";
import { DOCKER_HUB } from "./reference.ts";

/** Spelled as the Engine API takes it. */
export interface Credentials {
  readonly serveraddress: string;
  readonly username?: string;
  readonly password?: string;
  readonly identitytoken?: string;
  readonly registrytoken?: string;
}

export interface CredentialsRequest {
  readonly registry: string;
  readonly host: Host;
  readonly signal: AbortSignal;
  readonly helperTimeoutMs?: number;
}

const AUTH_VARIABLE = "DOCKER_AUTH_CONFIG";
const HUB_KEY = "https://index.docker.io/v1/";
const HUB_HOSTS: readonly string[] = [DOCKER_HUB, "index.docker.io", "registry-1.docker.io"];
/** Long enough to answer a keychain's prompt. */
const HELPER_TIMEOUT_MS = 30 * SECOND;

const text = v.nullish(v.string(), "");
const StoredLogin = v.object({ auth: text, username: text, password: text, identitytoken: text, registrytoken: text });
const DockerConfig = v.object({
  auths: v.nullish(v.record(v.string(), v.nullable(StoredLogin)), {}),
  credsStore: text,
  credHelpers: v.nullish(v.record(v.string(), v.string()), {}),
});
const HelperAnswer = v.pipe(v.string(), v.parseJson(), v.object({ Username: text, Secret: text }));

/**
 * Finds the user's login for a registry, as Docker's CLI would. Undefined when there is no login for the registry;
 * `image.credentials` when that cannot be told.
 */
export async function findCredentials(request: CredentialsRequest): Promise<Credentials | undefined> {
  const { registry, host } = request;
  const path = below(host, configDirectory(host), "config.json");
  const key = HUB_HOSTS.includes(registry) ? HUB_KEY : registry;
  // As for Docker's CLI, a login in the variable outranks the file and the helpers, and a damaged one is passed over.
  const variable = host.env[AUTH_VARIABLE]?.trim();
  const given = variable ? v.safeParse(v.pipe(v.string(), v.parseJson(), DockerConfig), variable) : undefined;
  const inVariable = given?.success ? loginIn(given.output.auths, key, AUTH_VARIABLE) : undefined;
  if (inVariable) return inVariable;

  const { auths, credsStore, credHelpers } = await readConfig(path);
  const helper = new Map(Object.entries(credHelpers)).get(key) ?? credsStore;
  const found = helper ? await askHelper(`docker-credential-${helper}`, key, request) : loginIn(auths, key, path);
  if (found || given?.success !== false) return found;
  throw new BosnError(
    "image.credentials",
    `${AUTH_VARIABLE} is not a valid Docker configuration.`,
    'Set it to JSON such as {"auths": {"REGISTRY": {"auth": "BASE64 OF USER:PASSWORD"}}}, or unset it.',
  );
}

function loginIn(
  auths: v.InferOutput<typeof DockerConfig>["auths"],
  key: string,
  origin: string,
): Credentials | undefined {
  // Older clients stored whole URLs as keys.
  const logins = Object.entries(auths);
  const [, login] = logins.find(([name]) => name === key) ??
    logins.find(([name]) => name.replace(/^https?:\/\//, "").split("/")[0] === key) ?? [];
  return login ? fromStored(login, key, origin) : undefined;
}

async function readConfig(path: string): Promise<v.InferOutput<typeof DockerConfig>> {
  const content = await Deno.readFile(path).then(decode, (error: unknown) => {
    if (error instanceof Deno.errors.NotFound || error instanceof Deno.errors.NotADirectory) return "";
    throw new BosnError("image.credentials", `Cannot read ${path}: ${messageOf(error)}`, "Make that file readable.");
  });
  const parsed = v.safeParse(v.pipe(v.string(), v.parseJson(), DockerConfig), content.trim() || "{}");
  if (parsed.success) return parsed.output;
  throw new BosnError("image.credentials", `${path} is not a valid Docker configuration.`, "Fix or remove that file.");
}

function fromStored(login: v.InferOutput<typeof StoredLogin>, key: string, path: string): Credentials | undefined {
  const { auth, identitytoken, registrytoken } = login;
  const pair = auth ? splitAuth(auth) : { username: login.username, password: login.password };
  if (!pair) {
    throw new BosnError(
      "image.credentials",
      `The login for ${key} in ${path} is damaged.`,
      "Run `docker login` again.",
    );
  }
  const given = Object.entries({ ...pair, identitytoken, registrytoken }).filter(([, value]) => value !== "");
  return given.length > 0 ? { serveraddress: key, ...Object.fromEntries(given) } : undefined;
}

function splitAuth(auth: string): { username: string; password: string } | undefined {
  const [, username, password] = attempt(() => /^([^:]+):(.*)$/s.exec(decode(Uint8Array.fromBase64(auth)))) ?? [];
  return username === undefined || password === undefined ? undefined : { username, password };
}

async function askHelper(program: string, key: string, request: CredentialsRequest): Promise<Credentials | undefined> {
  const { host, signal, helperTimeoutMs = HELPER_TIMEOUT_MS } = request;
  const failure = (what: string): BosnError =>
    new BosnError(
      "image.credentials",
      `The credential helper ${program} ${what}.`,
      `Check that \`echo ${key} | ${program} get\` works, or take the helper out of Docker's config.json.`,
    );
  signal.throwIfAborted();
  let child: Deno.ChildProcess;
  try {
    const env = { ...host.env };
    child = new Deno.Command(program, {
      args: ["get"],
      env,
      clearEnv: true,
      stdin: "piped",
      stdout: "piped",
      stderr: "null",
    })
      .spawn();
  } catch (error) {
    throw failure(error instanceof Deno.errors.NotFound ? "is not on PATH" : "cannot be started");
  }

  const stop = AbortSignal.any([signal, AbortSignal.timeout(helperTimeoutMs)]);
  const answer = await exchange(child, key, stop).catch(() => {
    signal.throwIfAborted();
    throw failure(`did not answer in ${formatDuration(helperTimeoutMs)}`);
  });
  if (answer.code !== 0) {
    if (answer.output.includes("credentials not found")) return undefined;
    throw failure(`exited with status ${answer.code}`);
  }
  const parsed = v.safeParse(HelperAnswer, answer.output);
  if (!parsed.success) throw failure("gave an answer that is not a login");
  const { Username: username, Secret: secret } = parsed.output;
  if (secret === "") return undefined;
  return {
    serveraddress: key,
    ...(username === "<token>" ? { identitytoken: secret } : { username, password: secret }),
  };
}

async function exchange(
  child: Deno.ChildProcess,
  question: string,
  stop: AbortSignal,
): Promise<{ code: number; output: string }> {
  const kill = (): void => child.kill("SIGKILL");
  stop.addEventListener("abort", kill);
  const ended = child.status.finally(() => stop.removeEventListener("abort", kill));
  // A helper may answer without reading, and its own children may hold the pipe after it is killed.
  const [, output, { code }] = await Promise.all([
    ReadableStream.from([encode(question)]).pipeTo(child.stdin).catch(() => {}),
    new Response(child.stdout.pipeThrough(new TransformStream(), { signal: stop })).text().catch(() => ""),
    ended,
  ]);
  stop.throwIfAborted();
  return { code, output };
}
