// Every key of devcontainer.json and of a Compose service either changes the sandbox, or is named to the user.
// The keys are those of devContainer.base.schema.json and of compose-spec.json.
import assert from "node:assert/strict";
import * as v from "valibot";
import { currentHost } from "../../src/base/platform/host.ts";
import { PROJECT } from "../../src/compose/services.ts";
import { readDevContainer } from "../../src/config/manifest/devcontainer/translate.ts";
import type { ImageDetails } from "../../src/engine/objects.ts";
import { withService } from "../../src/sandbox/devcontainer/compose_service.ts";
import { remoteSourceOf, shownId, wantedFeatures } from "../../src/sandbox/devcontainer/feature_source.ts";
import { readLockfile } from "../../src/sandbox/devcontainer/lockfile.ts";
import { chooseMainCommand, type MainFacts } from "../../src/sandbox/devcontainer/main_command.ts";
import { withFeatures, withImage } from "../../src/sandbox/devcontainer/merge.ts";
import { planNetwork } from "../../src/sandbox/devcontainer/service_network.ts";
import { stackGrants } from "../../src/sandbox/trust/grants.ts";

type Table = Record<string, unknown>;
const IMAGE = { labels: {}, env: [], user: "app", workdir: "", entrypoint: ["enter"], command: ["serve"], volumes: [] };
const WITH_COMPOSE = { dockerComposeFile: "compose.yaml", service: "app" };

function inFolder<T>(files: Record<string, string>, work: (folder: string) => T): T {
  const folder = Deno.makeTempDirSync();
  try {
    for (const [name, text] of Object.entries(files)) Deno.writeTextFileSync(`${folder}/${name}`, text);
    return work(folder);
  } finally {
    Deno.removeSync(folder, { recursive: true });
  }
}

/** What a file comes to, and what the user is told. `service` is in the form that `docker compose config` prints. */
function outcome(config: Table | string, service?: Table) {
  return inFolder({ "devcontainer.json": typeof config === "string" ? config : JSON.stringify(config) }, (folder) => {
    const source = { path: `${folder}/devcontainer.json`, text: "", workspace: "/w", home: "/h", prefix: "" };
    const read = readDevContainer(source, {});
    const declared = v.parse(PROJECT, {
      services: { app: { image: "i", ...service }, db: { image: "i" } },
      networks: { fence: { internal: true }, outside: { name: "host", external: true } },
      volumes: { nfs: { driver_opts: { type: "nfs" } }, theirs: { external: true } },
    });
    const project = { ...declared, fingerprint: "", wanted: ["db"] };
    const dev = service ? withService(read, project) : read;
    const host = { ...currentHost(), os: "linux", uid: 1000, gid: 1000 } as const;
    const surroundings = { host, rootless: false, isCopy: false, sharesVolumes: false };
    const stack = withImage(withFeatures(dev, []), [], IMAGE as unknown as ImageDetails, surroundings);
    const { devContainer, ...applied } = stack;
    const effects = [applied, dev.initialize, service && planNetwork(project, "app")];
    return {
      stack,
      effect: JSON.stringify(effects).replaceAll(folder.replace(/.*\//, ""), ""),
      named: devContainer?.unhonoured.join(", ") ?? "",
    };
  });
}

function each(keys: string, value: unknown): Table {
  return Object.fromEntries(keys.split(" ").map((key) => [key, value]));
}

/** `outcomeWith` gives the outcome of one added setting. */
function check(
  outcomeWith: (added: Table) => ReturnType<typeof outcome>,
  honoured: Table,
  named: Table,
  needless: Table = {},
) {
  const plain = outcomeWith({});
  assert.equal(plain.named, "");
  for (const [key, value] of Object.entries(honoured)) {
    const { effect, named } = outcomeWith({ [key]: value });
    assert.deepEqual([key, effect !== plain.effect, named], [key, true, ""]);
  }
  for (const [key, value] of Object.entries(named)) {
    assert.match(outcomeWith({ [key]: value }).named, new RegExp(`\\b${key}\\b`));
  }
  for (const [key, value] of Object.entries(needless)) assert.equal(outcomeWith({ [key]: value }).named, "", key);
}

Deno.test("every key of devcontainer.json is honoured or named", () => {
  const common = {
    ...each("initializeCommand onCreateCommand updateContentCommand postCreateCommand", "x"),
    ...each("postStartCommand postAttachCommand containerUser remoteUser", "x"),
    ...each("containerEnv remoteEnv", { A: "b" }),
    ...each("capAdd securityOpt", ["X"]),
    ...each("forwardPorts appPort", [3000]),
    mounts: ["source=a,target=/a"],
    privileged: true,
    updateRemoteUserUID: false,
    userEnvProbe: "none",
    workspaceFolder: "/x",
    runArgs: ["--privileged"],
  };
  const named = each("extends extendsMergeMode secrets hostRequirements aKeyOfTheFuture", {});
  // The reference CLI leaves these to the editor too, or a sandbox does what they ask anyway.
  const needless = each(
    "$schema name customizations portsAttributes otherPortsAttributes waitFor shutdownAction init",
    "x",
  );
  // `features` and `overrideFeatureInstallOrder` need files, so tests/e2e/dev_container_test.ts has them.
  check(
    (added) => outcome({ image: "i", ...added }),
    { ...common, image: "other", overrideCommand: false, workspaceMount: "type=bind,source=/w,target=/x" },
    { ...named, service: "app", runServices: ["db"], context: ".", build: { target: "x" } },
    needless,
  );
  check((added) => outcome({ dockerFile: "D", ...added }), { dockerFile: "E", context: "x" }, { image: "i" });
  check(
    (added) => outcome({ build: { dockerfile: "D", ...added } }),
    { ...each("dockerfile context target cacheFrom", "x"), args: { A: "b" } },
    { options: ["--pull"] },
  );
  check(
    (added) => outcome({ ...WITH_COMPOSE, ...added }, {}),
    { ...common, dockerComposeFile: "other.yaml", runServices: ["db"], overrideCommand: true },
    { ...named, ...each("image dockerFile context workspaceMount", "x"), build: { dockerfile: "D" } },
    needless,
  );
});

Deno.test("every key of a Compose service is honoured or named", () => {
  const honoured = {
    ...each("image hostname user ipc pid", "x"),
    ...each("cap_add cap_drop security_opt command entrypoint", ["X"]),
    ...each("mem_limit shm_size", "1073741824"),
    ...each("cpus pids_limit", 2),
    build: { context: "/w" },
    devices: [{ source: "/dev/fuse", target: "/dev/fuse", permissions: "rwm" }],
    env_file: [{ path: "/w/.env" }],
    environment: { A: "b" },
    extra_hosts: ["a=10.0.0.1"],
    network_mode: "service:db",
    networks: { fence: null },
    platform: "linux/arm64",
    ports: [{ target: 80 }],
    privileged: true,
    tmpfs: ["/run"],
    ulimits: { nofile: { soft: 1, hard: 2 }, nproc: 5 },
    volumes: [{ type: "bind", source: "/w", target: "/x", bind: { create_host_path: true } }],
    working_dir: "/x",
  };
  const named = each(
    "annotations attach blkio_config cgroup cgroup_parent configs container_name cpu_count cpu_percent cpu_period " +
      "cpu_quota cpu_rt_period cpu_rt_runtime cpu_shares cpuset credential_spec deploy develop device_cgroup_rules dns " +
      "dns_opt dns_search domainname external_links gpus group_add healthcheck isolation label_file labels links " +
      "logging mac_address mem_reservation mem_swappiness memswap_limit models oom_kill_disable oom_score_adj " +
      "post_start pre_start pre_stop provider pull_policy pull_refresh_after read_only restart runtime scale secrets " +
      "stop_grace_period stop_signal storage_opt sysctls use_api_socket userns_mode uts volumes_from a_key_of_the_future",
    "x",
  );
  // Compose resolves `extends` itself. `depends_on` and `profiles` choose the services to start, in `readProject`.
  const needless = { ...each("init tty stdin_open expose x-mine", true), depends_on: { db: {} }, profiles: ["x"] };
  check((added) => outcome(WITH_COMPOSE, added), honoured, named, needless);
  check(
    (added) => outcome(WITH_COMPOSE, { build: { context: "/w", ...added } }),
    { ...each("context dockerfile target", "/w/x"), args: { A: "b" } },
    each(
      "additional_contexts cache_from cache_to entitlements extra_hosts isolation labels network no_cache " +
        "no_cache_filter platforms privileged provenance pull sbom secrets shm_size ssh tags ulimits",
      "x",
    ),
  );
  assert.throws(() => outcome(WITH_COMPOSE, { build: { dockerfile_inline: "FROM x" } }), /dockerfile_inline/);
  check(
    (added) => outcome(WITH_COMPOSE, { networks: { fence: added } }),
    {},
    each("driver_opts gw_priority interface_name ipv4_address ipv6_address link_local_ips mac_address priority", "x"),
  );
});

Deno.test("a value that is honoured only in part is named", () => {
  const volume = (more: Table) => ({ volumes: [{ type: "volume", source: "v", target: "/v", ...more }] });
  const rows: [Table, Table, string][] = [
    [{ forwardPorts: [3000] }, { networks: { fence: null } }, "the port 3000 (its network lets nothing be published)"],
    [{ forwardPorts: ["db:5432"] }, {}, "the port db:5432"],
    [{ runArgs: ["--network=none"] }, {}, "--network in runArgs"],
    [{ mounts: ["source=a,target=/a,volume-nocopy"] }, {}, "volume-nocopy of the mount at /a"],
    [{}, { ports: [{ target: 53, protocol: "udp" }] }, "the port 53/udp of the service app"],
    [{}, { ports: [{ target: 80, published: "81" }] }, "the fixed host port 81 of the service app"],
    [{}, { pid: "service:db" }, "pid of the service app"],
    [{}, { network_mode: "service:db", hostname: "x" }, "hostname on another container's network"],
    [{}, { tmpfs: ["/t:size=1m"] }, "size=1m of the mount at /t"],
    [{}, volume({ read_only: true }), "readonly of the mount at /v"],
    [{}, volume({ volume: { subpath: "a" } }), "subpath of the mount at /v"],
    [{}, volume({ type: "image" }), "the image mount at /v"],
    [{}, volume({ source: "nfs" }), "the driver of the volume nfs"],
    [{}, volume({ source: "theirs" }), "the sharing of the volume theirs"],
  ];
  for (const [config, service, named] of rows) {
    assert.equal(outcome({ ...WITH_COMPOSE, ...config }, service).named, named);
  }
});

Deno.test("a service on the host's network waits for trust", () => {
  for (const service of [{ network_mode: "host" }, { networks: { outside: null } }]) {
    const grants = stackGrants({ stack: outcome(WITH_COMPOSE, service).stack, features: [] }, "/w");
    assert.ok(grants.some(({ text }) => text === "share the network namespace of the host"));
  }
});

Deno.test("the main command is Docker's, and never runs twice on one volume", () => {
  const usual = {
    overrideCommand: undefined,
    image: IMAGE,
    user: "0",
    hasVolumes: true,
    isCopy: false,
    sharesVolumes: false,
  };
  const rows: [Partial<MainFacts["service"]> | undefined, Partial<MainFacts>, string | undefined][] = [
    [undefined, {}, undefined],
    [undefined, { overrideCommand: false }, "enter serve"],
    [{}, {}, "enter serve"],
    [{}, { overrideCommand: true }, undefined],
    [{ command: ["mine"] }, {}, "enter mine"],
    [{ entrypoint: ["mine"] }, {}, "mine"],
    [{ entrypoint: [], command: ["sleep", "infinity"] }, {}, undefined],
    [{ runsInCompose: true }, {}, undefined],
    [{}, { sharesVolumes: true }, "named"],
    [{ command: ["sleep", "infinity"] }, { sharesVolumes: true }, "enter sleep infinity"],
    [{}, { isCopy: true }, "named"],
  ];
  for (const [service, facts, expected] of rows) {
    const chosen = chooseMainCommand({ ...usual, service: service && { runsInCompose: false, ...service }, ...facts });
    assert.equal(chosen.unhonoured ? "named" : chosen.main?.argv.join(" "), expected, JSON.stringify([service, facts]));
  }
});

Deno.test("a feature's old name stands for its id of today", () => {
  const repositoryOf = (id: string) => Object.values(remoteSourceOf(id)).slice(1).join(" ");
  assert.equal(repositoryOf("github-cli"), "ghcr.io devcontainers/features/github-cli 1");
  assert.equal(repositoryOf("golang"), "ghcr.io devcontainers/features/go 1");
  assert.equal(repositoryOf("ghcr.io/devcontainers-contrib/features/x:2"), "ghcr.io devcontainers-extra/features/x 2");
  assert.deepEqual([...wantedFeatures({ maven: {}, java: { version: "21" }, off: undefined })], [
    ["java", { version: "21", installMaven: "true" }],
  ]);
  assert.throws(() => remoteSourceOf("http://example.com/x.tgz"), /https/);
  assert.equal(shownId("https://me:secret@example.com/x.tgz?secret"), "https://example.com/x.tgz");
});

Deno.test("a lockfile is read as users save it, or refused with the cause", () => {
  const integrity = `sha256:${"a".repeat(64)}`;
  const text = JSON.stringify({ features: { "ghcr.io/A/b:1": { integrity } } }, null, 2);
  const read = (content: string, dot = "") =>
    inFolder(
      { [`${dot}devcontainer-lock.json`]: content },
      (folder) => readLockfile(`${folder}/${dot}devcontainer.json`)?.digestOf("ghcr.io/a/b:1"),
    );
  assert.equal(read(`\uFEFF${text.replaceAll("\n", "\r\n")}`), integrity);
  assert.equal(read(text, "."), integrity);
  assert.equal(read("\n"), undefined);
  assert.throws(() => read(text.replace("sha256:a", "sha256:")), /ghcr.io\/A\/b:1 needs an "integrity"/);
  assert.throws(() => read(`<<<<<<< HEAD\n${text}`), /lock.json:1:1: not valid JSON/);
  assert.throws(() => read("[".repeat(100_000)), /nested over 100 levels/);
});
