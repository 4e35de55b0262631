// Two users who run GitHub workflows with `act`, half of them in containers that mount the engine's socket.
import { MINUTE } from "../../src/base/clock.ts";
import { randomHex } from "../../src/base/text.ts";
import { type ImageRegistry, startImageRegistry } from "../../tests/support/image_registry.ts";
import { Random } from "../../tests/simulation/random.ts";
import { fetchFromCondaForge } from "../../tools/engine/conda_forge.ts";
import type { PrivateEngine } from "../../tools/engine/mod.ts";
import type { Trial } from "../../tools/trial.ts";

const USERS = [61001, 61002];
const BASES = 4;
/** Each project has a base image and dependencies of its own. The first are the busiest. */
const PROJECT_DRAWS = [0, 0, 0, 0, 1, 1, 1, 2, 2, 3, 4];

export interface PlannedJob {
  readonly id: number;
  readonly project: number;
  readonly base: string;
  readonly tag: string;
  readonly isInContainer: boolean;
  readonly fate: "passes" | "fails" | "killed";
}

export interface JobOutcome {
  /** One for a base image that was already there, and one for dependencies that were not built again. */
  readonly hits: number;
  /** The job did not get as far as it should have. */
  readonly isBroken: boolean;
  readonly log: string;
}

/** The same jobs for every regime. */
export function planJobs(count: number, registry: string): PlannedJob[] {
  const random = new Random(1);
  return Array.from({ length: count }, (_, id) => {
    const project = random.pick(PROJECT_DRAWS) ?? 0;
    const fate = random.chance(0.1) ? "fails" : random.chance(0.07) ? "killed" : "passes";
    const base = `${registry}/base${project % BASES}:1`;
    return { id, project, base, tag: `project${project}:job${id}`, isInContainer: id % 4 < 2, fate };
  });
}

function workflow({ id, project, base, tag, isInContainer, fate }: PlannedJob): string {
  const dockerfile = `FROM ${base}
RUN head -c 3000000 /dev/urandom >/deps && md5sum /deps >/deps.${project}
RUN head -c 1000000 /dev/urandom >/app.${id}`;
  const steps = [
    `docker pull ${base}`,
    `echo '${dockerfile}' | docker build -q -t ${tag} -`,
    `docker run -d --name db${id} --network none --stop-signal KILL -v /data ${base} sh -c 'head -c 1000000 /dev/urandom >/data/rows; sleep 999'`,
    `echo deps=$(docker run --network none ${tag} cat /deps.${project})`,
    { passes: `docker rm -f db${id}`, fails: "exit 1", killed: "echo ready to be killed; sleep 5" }[fate],
  ].map((run) => ({ run, shell: "sh" }));
  const job = { "runs-on": isInContainer ? "container" : "host", steps };
  return JSON.stringify({ name: `job${id}`, on: "push", jobs: { [`job${id}`]: job } });
}

export class Runners implements AsyncDisposable {
  readonly #dependencies = new Set<string>();

  private constructor(
    private readonly trial: Trial,
    private readonly engine: PrivateEngine,
    private readonly images: ImageRegistry,
  ) {}

  static async start(trial: Trial, engine: PrivateEngine): Promise<Runners> {
    const act = await fetchFromCondaForge("act-runner", ["act"]);
    const images = await startImageRegistry(engine);
    // The users cannot read root's cache, so they get copies of the programs.
    const buildx = (await trial.run("docker", [
      "info",
      '--format={{range .ClientInfo.Plugins}}{{if eq .Name "buildx"}}{{.Path}}{{end}}{{end}}',
    ])).stdout.trim();
    const setUp = `chmod 755 .; mkdir bin; cp "$1/bin/act" "$(command -v docker)" "$2" bin; chmod 666 "$3"
      for user in ${USERS.join(" ")}; do
        mkdir -p $user/.docker/cli-plugins; ln -s "$PWD/bin/docker-buildx" $user/.docker/cli-plugins; chown -R $user $user
      done`;
    await trial.run("sh", ["-ec", setUp, "set-up", act, buildx, engine.host.replace("unix://", "")]);
    for (let base = 0; base < BASES; base++) {
      const stdin = `FROM ${engine.baseImage}\nRUN head -c 4000000 /dev/urandom >/${randomHex(4)}\n`;
      await engine.docker(["build", "--tag=made", "-"], { stdin });
      await images.publish(`base${base}:1`, "made");
      await engine.docker(["rmi", "made"]);
    }
    await images.publish("runner:1");
    await engine.docker(["builder", "prune", "--all", "--force"]);
    return new Runners(trial, engine, images);
  }

  get registry(): string {
    return this.images.open;
  }

  async run(job: PlannedJob, userIndex: number): Promise<JobOutcome> {
    const { trial: { root }, engine } = this;
    const user = USERS[userIndex];
    const cwd = this.trial.write(`${user}/work`, { ".github/workflows/ci.yml": workflow(job) });
    const tools = `-v ${root}/bin/docker:/bin/docker:ro -v /lib:/lib:ro -v /lib64:/lib64:ro -e DOCKER_BUILDKIT=0`;
    const args = [
      ...[`--reuid=${user}`, `--regid=${user}`, "--clear-groups", `${root}/bin/act`, "--no-cache-server"],
      ...["-P", "host=-self-hosted", "-P", `container=${this.registry}/runner:1`, `--container-options=${tools}`],
    ];
    const env = { HOME: `${root}/${user}`, PATH: `${root}/bin:/usr/bin:/bin`, DOCKER_HOST: engine.host };
    const options = {
      args,
      cwd,
      env,
      clearEnv: true,
      stdout: "piped",
      stderr: "piped",
      signal: AbortSignal.timeout(MINUTE),
    } as const;
    const act = new Deno.Command("/usr/bin/setpriv", options).spawn();
    const complaints = act.stderr.text();
    let log = "";
    for await (const text of act.stdout.pipeThrough(new TextDecoderStream())) {
      log += text;
      if (/\| ready to be killed/.test(text)) act.kill("SIGKILL");
    }
    const { success } = await act.status;
    log += await complaints;

    const dependencies = /deps=(\w{32})/.exec(log)?.[1];
    const hits = Number(log.includes("Image is up to date")) + Number(this.#dependencies.has(dependencies ?? "none"));
    if (dependencies) this.#dependencies.add(dependencies);
    return { hits, isBroken: dependencies === undefined || (job.fate === "passes" && !success), log };
  }

  [Symbol.asyncDispose](): PromiseLike<void> {
    return this.images[Symbol.asyncDispose]();
  }
}
