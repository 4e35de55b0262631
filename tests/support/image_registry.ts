// A real registry in a private engine's network. Run as a program, this file is its token server.
import { createPrivateKey, sign, X509Certificate } from "node:crypto";
import { fileURLToPath } from "node:url";
import { encode } from "../../src/base/text.ts";
import { installPackages } from "../../tools/engine/debian.ts";
import { findPrograms, run, signalIfAlive } from "../../tools/engine/run.ts";
import type { PrivateEngine } from "./engine.ts";

export const LOGIN = { username: "ada", password: "s3cret:pass/+word" } as const;
/** What the token server takes in place of the login. */
export const IDENTITY_TOKEN = "s3cret-identity-token";

/** One store of images behind three addresses, each a `host:port`. */
export interface ImageRegistry extends AsyncDisposable {
  /** Asks for nothing. */
  readonly open: string;
  /** Asks for LOGIN. */
  readonly password: string;
  /** Asks for a token, as Docker Hub does. Anyone gets one for `public/…`; the rest takes LOGIN or IDENTITY_TOKEN. */
  readonly token: string;
  /** Serves a local image, by default the base image, as `name` (`public/app:1`). It leaves no tag on the engine. */
  publish(name: string, image?: string): Promise<void>;
  /** A directory for DOCKER_CONFIG. By default its config.json holds LOGIN for both guarded addresses. */
  dockerConfig(config?: unknown): Promise<string>;
}

const REALM = "test-registry";
// The engine's network is private, so fixed ports collide with nothing.
const TOKEN_SERVER_PORT = 5100;
const [OPEN, PASSWORD, TOKEN] = ["127.0.0.1:5101", "127.0.0.1:5102", "127.0.0.1:5103"];

/** At most one for each engine at a time. */
export async function startImageRegistry(engine: PrivateEngine): Promise<ImageRegistry> {
  await installPackages(() => ["docker-registry", "openssl"].filter((name) => findPrograms(name).length === 0));
  await using stack = new AsyncDisposableStack();
  const directory = await Deno.makeTempDir({ prefix: "registry-" });
  stack.defer(() => Deno.remove(directory, { recursive: true }));
  await writeSecrets(directory);

  const serve = (argv: string[]) => {
    const [program = "", ...args] = engine.inNetwork(argv);
    const child = new Deno.Command(program, { args, stdin: "null", stdout: "null", stderr: "null" }).spawn();
    stack.defer(async () => {
      signalIfAlive(child, "SIGKILL");
      await child.status;
    });
  };
  const guards = {
    [OPEN]: undefined,
    [PASSWORD]: { htpasswd: { realm: REALM, path: `${directory}/htpasswd` } },
    [TOKEN]: {
      token: {
        realm: `http://127.0.0.1:${TOKEN_SERVER_PORT}/token`,
        service: REALM,
        issuer: REALM,
        rootcertbundle: `${directory}/cert.pem`,
      },
    },
  };
  serve([Deno.execPath(), "run", "-A", "--no-config", fileURLToPath(import.meta.url), directory]);
  for (const [index, [addr, auth]] of Object.entries(guards).entries()) {
    const storage = { filesystem: { rootdirectory: `${directory}/images` } };
    const file = `${directory}/registry-${index}.yml`;
    await Deno.writeTextFile(file, JSON.stringify({ version: "0.1", storage, http: { addr }, auth }));
    serve(["docker-registry", "serve", file]);
  }
  await awaitPorts(engine, [`127.0.0.1:${TOKEN_SERVER_PORT}`, OPEN, PASSWORD, TOKEN]);

  const owned = stack.move();
  const auth = btoa(`${LOGIN.username}:${LOGIN.password}`);
  return {
    open: OPEN,
    password: PASSWORD,
    token: TOKEN,
    async publish(name, image = engine.baseImage) {
      // Another spelling of the address, so that a test's own copy of the image keeps its tag.
      const reference = `${OPEN.replace("127.0.0.1", "localhost")}/${name}`;
      await engine.docker(["tag", image, reference]);
      await engine.docker(["push", reference]);
      await engine.docker(["rmi", reference]);
    },
    async dockerConfig(config = { auths: { [PASSWORD]: { auth }, [TOKEN]: { auth } } }) {
      const path = await Deno.makeTempDir({ dir: directory });
      await Deno.writeTextFile(`${path}/config.json`, JSON.stringify(config));
      return path;
    },
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}

async function writeSecrets(directory: string) {
  const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", "key.pem"];
  await run("openssl", ["req", "-x509", ...key, "-out", "cert.pem", "-subj", `/CN=${REALM}`], { cwd: directory });
  // The registry takes only bcrypt, which Deno lacks and libc has.
  const bcrypt = await run("perl", [
    "-e",
    "print crypt($ARGV[0], $ARGV[1])",
    LOGIN.password,
    `$2b$04$${".".repeat(22)}`,
  ]);
  await Deno.writeTextFile(`${directory}/htpasswd`, `${LOGIN.username}:${bcrypt.stdout}\n`);
}

async function awaitPorts(engine: PrivateEngine, addresses: string[]) {
  const script = "for address; do until (: </dev/tcp/${address/://}) 2>/dev/null; do sleep 0.05; done; done";
  const [program = "", ...args] = engine.inNetwork(["bash", "-c", script, "wait", ...addresses]);
  await run(program, args, { timeoutMs: 30_000 });
}

function serveTokens(directory: string) {
  const key = createPrivateKey(Deno.readTextFileSync(`${directory}/key.pem`));
  const certificate = new X509Certificate(Deno.readTextFileSync(`${directory}/cert.pem`)).raw.toString("base64");
  const part = (bytes: Uint8Array) => bytes.toBase64({ alphabet: "base64url", omitPadding: true });
  const pair = `${LOGIN.username}:${LOGIN.password}`;

  Deno.serve({ hostname: "127.0.0.1", port: TOKEN_SERVER_PORT }, async (request) => {
    const form = new URLSearchParams(request.method === "POST" ? await request.text() : new URL(request.url).search);
    const basic = request.headers.get("authorization")?.replace("Basic ", "");
    const proof = form.get("refresh_token") ??
      (form.has("username") ? `${form.get("username")}:${form.get("password")}` : basic && atob(basic));
    if (proof && proof !== pair && proof !== IDENTITY_TOKEN) {
      return Response.json({ errors: [{ code: "UNAUTHORIZED", message: "wrong login" }] }, { status: 401 });
    }
    const access = form.getAll("scope").flatMap((scopes) => scopes.split(" ")).map((scope) => scope.split(":")[1] ?? "")
      .filter((name) => proof || name.startsWith("public/"))
      .map((name) => ({ type: "repository", name, actions: ["pull"] }));
    const now = Math.floor(Date.now() / 1000);
    const signed = [
      { typ: "JWT", alg: "ES256", x5c: [certificate] },
      { iss: REALM, aud: REALM, sub: LOGIN.username, nbf: now - 60, exp: now + 600, access },
    ].map((json) => part(encode(JSON.stringify(json)))).join(".");
    const token = `${signed}.${part(sign("sha256", encode(signed), { key, dsaEncoding: "ieee-p1363" }))}`;
    return Response.json({ token, access_token: token, expires_in: 600 });
  });
}

if (import.meta.main) serveTokens(Deno.args[0] ?? ".");
