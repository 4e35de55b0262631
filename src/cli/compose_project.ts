// What `up`, `down`, `restart`, `logs` and `reset` do in a checkout that has a Compose file and no stack.
import { MINUTE, SECOND, systemClock } from "../base/clock.ts";
import { BosnError, hasCode } from "../base/errors.ts";
import { homeDirectory } from "../base/platform/host.ts";
import { decode, shellWord } from "../base/text.ts";
import { composeSettings } from "../compose/checkouts.ts";
import { findProject, type ProjectPlace, usualName } from "../compose/files.ts";
import { findUnrouted } from "../compose/ports/unrouted.ts";
import { listServices, startingService } from "../compose/services.ts";
import { listProjects } from "../daemon/views/projects.ts";
import { realDocker } from "../engine/real_docker.ts";
import { resolveTarget } from "../sandbox/target.ts";
import { owningCheckout } from "../store/scope/git.ts";
import { realPath } from "../store/scope/workspace.ts";
import { usageError } from "./arguments.ts";
import type { Call } from "./call.ts";
import { openDoor, runThroughDoor } from "./door.ts";
import { commandLines, shortPath, warn, wrapped, writeTo } from "./output.ts";
import { Progress } from "./progress.ts";
import { portLines, projectFields } from "./screens/projects.ts";

import { openReader } from "./views.ts";

const HEALTHY_WITHIN_MS = 5 * MINUTE;
const POLL_MS = SECOND / 5;

/** Whether the call means a stack, even one whose manifest has a fault. */
export function hasStack(call: Call): boolean {
  const { selector } = call;
  if (selector.stack ?? selector.image ?? selector.scope ?? (selector.inside || undefined)) return true;
  try {
    resolveTarget(call.caller, selector, undefined);
    return true;
  } catch (error) {
    return !hasCode(error, "manifest.missing");
  }
}

export class ComposeProject {
  #name: string;
  readonly #shownNotes = new Set<string>();

  private constructor(private readonly call: Call, private readonly place: ProjectPlace) {
    this.#name = place.name ?? usualName(place.directory);
  }

  /** The project that `docker compose` would mean here. Undefined if there is none, or the call means a stack. */
  static find(call: Call): ComposeProject | undefined {
    const place = !call.has("manifest") && !hasStack(call) ? findProject(call.cwd, call.host.env, []) : undefined;
    return place && new ComposeProject(call, place);
  }

  /** As `find`, for a verb whose operands are services. */
  static forServices(call: Call): ComposeProject | undefined {
    const project = ComposeProject.find(call);
    const [service] = call.positionals;
    if (project || service === undefined) return project;
    throw usageError(`${call.verb.name} takes "${service}" only in a Compose project that has no stack.`, call.verb);
  }

  /** Starts the services, or all, and waits until those are healthy. */
  async up(services: readonly string[], flags: readonly string[] = []): Promise<void> {
    await this.run(["up", "--detach", ...flags, "--", ...services]);
    const wanted = services.length > 0 ? services : await this.services();
    await this.#handPortsToRouter(wanted);
    await this.#awaitHealth(wanted);
  }

  /** Keeps the containers, which may have been started with other files or variables than `up` would use now. */
  async restart(services: readonly string[]): Promise<void> {
    if (await this.outputOf(["ps", "--all", "--quiet", "--", ...services]) === "") return await this.up(services);
    await this.run(["restart", "--", ...services]);
    await this.#awaitHealth(services.length > 0 ? services : await this.services());
  }

  /** A container from before isolation holds its ports itself, so no other checkout could start beside it. */
  async #handPortsToRouter(wanted: readonly string[]): Promise<void> {
    using reader = await openReader(this.call);
    const { isolation, ports } = composeSettings(this.place.directory, reader.policy().values);
    if (isolation !== "always" || ports === "moved" || !owningCheckout(realPath(this.place.directory))) return;
    const all = await findUnrouted((await reader.engine()).api, this.#name, this.place.directory);
    const { replaceable = [], withFiles = [] } = Object.groupBy(
      all.filter(({ service }) => wanted.includes(service)),
      ({ ownFile }) => ownFile === undefined ? "replaceable" : "withFiles",
    );
    for (const { service, port, ownFile } of withFiles) {
      const lines = commandLines(
        `${service} keeps port ${port} from other checkouts. It has files outside its volumes, such as ${ownFile}, which a new container would lack.`,
        "To make it again anyway:",
        ["bosn docker compose up -d --force-recreate", shellWord(service)],
      );
      warn(lines.join("\n"));
    }
    if (replaceable.length === 0) return;
    const services = [...new Set(replaceable.map(({ service }) => service))];
    warn(`making ${services.join(" and ")} again, so that worktrees can share the ports`);
    await this.run(["up", "--detach", "--force-recreate", "--no-deps", "--", ...services]);
  }

  async #awaitHealth(wanted: readonly string[]): Promise<void> {
    using reader = await openReader(this.call);
    const { api } = await reader.engine();
    using progress = new Progress("waiting for the services");
    for (const startedAt = Date.now();; await systemClock.sleep(POLL_MS)) {
      const service = startingService(
        (await listServices(api, this.#name)).filter(({ service }) => wanted.includes(service)),
        { waitedMs: Date.now() - startedAt, limitMs: HEALTHY_WITHIN_MS },
        ({ service }) => `See \`bosn logs ${shellWord(service)}\`.`,
      );
      if (service === undefined) return;
      progress.update(`waiting for ${service} to be healthy`);
    }
  }

  async stop(services: readonly string[]): Promise<void> {
    await this.run(["--profile", "*", "stop", "--", ...services]);
  }

  async services(): Promise<string[]> {
    return (await this.outputOf(["config", "--services"])).split("\n").filter(Boolean).sort();
  }

  /** Prints the project's state and addresses. */
  async report(): Promise<number> {
    using reader = await openReader(this.call);
    const project = (await listProjects(reader)).find(({ name }) => name === this.#name);
    const directory = shortPath(project?.directory ?? this.place.directory, homeDirectory(this.call.host));
    const state = project?.state ?? "down";
    return this.call.report(
      { project: project ? projectFields(project) : null, state },
      () => [...wrapped(`${directory} is ${state}.`), ...project ? portLines(project) : []].join("\n"),
    );
  }

  /** Runs Compose on the user's terminal. Under `--json`, what Compose prints goes to stderr. */
  async run(args: readonly string[]): Promise<void> {
    if (this.call.has("json")) return writeTo(Deno.stderr, await this.outputOf(args));
    const { argv, env } = await this.#command(args);
    const code = await runThroughDoor(this.call, argv, env, "ends with us");
    if (code !== 0) throw composeFailed(code, "");
  }

  async outputOf(args: readonly string[]): Promise<string> {
    const { argv: [program = "", ...rest], env } = await this.#command(args);
    const options = { args: rest, env: { ...this.call.host.env, ...env }, clearEnv: true, stdin: "null" } as const;
    const { code, stdout, stderr } = await new Deno.Command(program, options).output();
    if (code !== 0) throw composeFailed(code, decode(stderr).trim().split("\n").at(-1) ?? "");
    return decode(stdout);
  }

  async #command(args: readonly string[]): Promise<{ argv: readonly string[]; env: Record<string, string> }> {
    const docker = realDocker(this.call.host, ["compose", ...args]);
    const { env, notes } = await openDoor(this.call, { compose: args, inherit: true });
    for (const note of notes) if (!this.#shownNotes.has(note)) warn(note);
    notes.forEach((note) => this.#shownNotes.add(note));
    this.#name = env.COMPOSE_PROJECT_NAME ?? this.#name;
    return { argv: docker.argv, env: { ...docker.env, ...env } };
  }
}

function composeFailed(code: number, lastWords: string): BosnError {
  return new BosnError("compose.failed", `Compose exited with ${code}. ${lastWords}`.trim(), "Fix what Compose names.");
}
