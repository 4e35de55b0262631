import * as v from "valibot";
import { MINUTE } from "../../base/clock.ts";
import { BosnError, hasCode } from "../../base/errors.ts";
import { encode } from "../../base/text.ts";
import type { Host } from "../../base/platform/host.ts";
import { type EngineApi, EngineRefusal } from "../api.ts";
import { type BuildEvent, startedStep } from "../build_event.ts";
import { jsonLines } from "../json_lines.ts";
import { type Credentials, findCredentials } from "./credentials.ts";
import { DOCKER_HUB, familiarName, parseReference, type Reference } from "./reference.ts";

export interface PullRequest {
  readonly reference: string;
  readonly platform?: string;
  /** The caller's environment, which says where its logins are. */
  readonly host: Host;
  readonly signal: AbortSignal;
  readonly onEvent: (event: BuildEvent) => void;
}

/** The engine sends no head until the registry has answered, and it tries each mirror in turn. */
const FIRST_ANSWER_TIMEOUT_MS = 5 * MINUTE;

const Frame = v.object({
  id: v.nullish(v.string(), ""),
  status: v.nullish(v.string(), ""),
  progressDetail: v.nullish(v.object({ current: v.optional(v.number(), 0), total: v.optional(v.number(), 0) }), {}),
  error: v.nullish(v.string()),
  errorDetail: v.nullish(v.object({ message: v.optional(v.string()) })),
});
type Frame = v.InferOutput<typeof Frame>;

// The classic store's status does not tell these apart, so its words must.
const DENIED =
  /unauthorized|access denied|denied:|forbidden|no basic auth|authentication required|authorization failed|insufficient_scope/i;
const NOT_FOUND =
  /manifest unknown|name unknown|not found|no match(ing manifest| for platform)|does not (match|provide) the specified platform/i;

/** Pulls one image, `latest` if no tag is named. Rejects with the signal's reason when it aborts. */
export async function pullImage(api: EngineApi, request: PullRequest): Promise<void> {
  const { host, signal, onEvent } = request;
  const reference = parseReference(request.reference);
  if (!reference) {
    throw new BosnError(
      "image.not_found",
      `${JSON.stringify(request.reference)} is not a valid image name.`,
      "Write it as [REGISTRY/]NAME[:TAG][@DIGEST], with NAME in lower case.",
    );
  }
  const name = familiarName(reference);
  const step = startedStep(`pull:${name}`, `pull ${name}`);
  onEvent(step);
  try {
    // A broken helper must not stand in the way of a public image, so it is reported only if a login was needed.
    const found = await findCredentials({ registry: reference.registry, host, signal }).catch((error: unknown) => {
      if (hasCode(error, "image.credentials")) return error;
      throw error;
    });
    const login = found instanceof BosnError ? undefined : found;
    const complaint = await transfer(api, request, reference, login, step.id);
    if (complaint !== undefined) {
      const failure = explain(complaint, reference, login);
      if (!(found instanceof BosnError) || failure.code !== "image.denied") throw failure;
      throw new BosnError(found.code, `${failure.message}\n  ${found.message}`, found.next);
    }
  } catch (error) {
    onEvent({ ...step, state: signal.aborted ? "cancelled" : "failed", endedAt: Date.now() });
    throw error;
  }
  onEvent({ ...step, state: "done", endedAt: Date.now() });
}

interface Complaint {
  readonly detail: string;
  readonly status?: number;
}

/** Gives the engine's complaint, if it has one: it comes as an error status or inside a 200 stream. */
async function transfer(
  api: EngineApi,
  { platform, signal, onEvent }: PullRequest,
  { registry, repository, tag = "latest", digest }: Reference,
  login: Credentials | undefined,
  step: string,
): Promise<Complaint | undefined> {
  try {
    using reply = await api.open({
      method: "POST",
      path: "/images/create",
      query: { fromImage: `${registry}/${repository}`, tag: digest ?? tag, platform },
      headers: login && { "X-Registry-Auth": encode(JSON.stringify(login)).toBase64({ alphabet: "base64url" }) },
      timeoutMs: FIRST_ANSWER_TIMEOUT_MS,
      signal,
    });
    const layers = new Map<string, Layer>();
    for await (const frame of jsonLines(reply.chunks(), Frame)) {
      const complaint = frame.errorDetail?.message || frame.error;
      if (complaint) return { detail: complaint };
      onEvent(progressOf(frame, layers, step));
    }
    return undefined;
  } catch (error) {
    if (error instanceof EngineRefusal) return error;
    throw error;
  }
}

interface Layer {
  readonly size: number;
  readonly downloaded: number;
}

/** Downloads run side by side and are summed; extraction goes one layer at a time. */
function progressOf({ id, status, progressDetail }: Frame, layers: Map<string, Layer>, step: string): BuildEvent {
  const size = Math.max(progressDetail.total, layers.get(id)?.size ?? 0);
  if (status === "Downloading") layers.set(id, { size, downloaded: progressDetail.current });
  else if (status === "Download complete") layers.set(id, { size, downloaded: size });
  else if (status !== "Extracting") return { type: "activity" };

  const current = layers.values().reduce((sum, layer) => sum + layer.downloaded, 0);
  const total = layers.values().reduce((sum, layer) => sum + layer.size, 0);
  if (status === "Extracting" && current >= total && progressDetail.total > 0) {
    return { type: "progress", step, action: "extracting", ...progressDetail };
  }
  return current > 0 ? { type: "progress", step, action: "downloading", current, total } : { type: "activity" };
}

function explain(
  { detail: complaint, status }: Complaint,
  reference: Reference,
  login: Credentials | undefined,
): BosnError {
  const secrets = [login?.password, login?.identitytoken, login?.registrytoken];
  const detail = secrets.reduce<string>((text, secret) => secret ? text.replaceAll(secret, "***") : text, complaint);
  const message = `Cannot pull ${familiarName(reference)}: ${detail}`;
  const logIn = `\`docker login${reference.registry === DOCKER_HUB ? "" : ` ${reference.registry}`}\``;
  // An image may well be called "forbidden".
  const words = complaint.replaceAll(new RegExp(`\\b${RegExp.escape(reference.repository)}(?=[:/@" ])(?!: )`, "g"), "");
  if (status === 401 || status === 403 || DENIED.test(words)) {
    return new BosnError(
      "image.denied",
      message,
      login
        ? `Check the image's name and that your account may read it, or renew the login with ${logIn}.`
        : `Check the image's name. If it is private, run ${logIn}.`,
    );
  }
  if (NOT_FOUND.test(words)) {
    return new BosnError(
      "image.not_found",
      message,
      "Check the image's name, its tag, and the platforms it is made for.",
    );
  }
  return new BosnError(
    "image.pull_failed",
    message,
    `Check that the engine can reach ${reference.registry} and has room for the image, then try again.`,
  );
}
