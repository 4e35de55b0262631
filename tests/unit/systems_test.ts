// What differs between systems, with the system as a parameter. This file runs on all three.
import assert from "node:assert/strict";
import { createServer } from "node:net";
import { ByteReader, writeAll } from "../../src/base/byte_stream.ts";
import { decode, encode } from "../../src/base/text.ts";
import { requireDoor } from "../../src/cli/door.ts";
import { locate } from "../../src/cleanup/disk/location.ts";
import { engineCandidates } from "../../src/engine/discovery.ts";
import { absolute, currentHost, environmentOn, type Host, killCommandLine } from "../../src/base/platform/host.ts";
import { hasEnded, heardSignals, processProbe } from "../../src/base/platform/process.ts";
import { argumentsFor, selfCommand, withoutInheritedFiles } from "../../src/base/platform/self.ts";
import { connect, describeAddress } from "../../src/base/platform/socket.ts";
import { defaultStateDirectory, statePaths } from "../../src/base/platform/state_paths.ts";
import { type Kernel, probeOnWindows } from "../../src/base/platform/windows_process.ts";
import { bindOf, gitBinds, ownPathInside } from "../../src/sandbox/binds.ts";

const WINDOWS = { os: "windows" } as const;
const HERE = currentHost();

function hostOf(os: Host["os"], env: Host["env"] = {}): Host {
  const ids = os === "windows" ? null : 1000;
  return { os, uid: ids, gid: ids, env: { HOME: "/no/home", USERPROFILE: "C:\\no\\home", ...env } };
}

function tried(os: Host["os"], env?: Host["env"]) {
  return engineCandidates(hostOf(os, env)).map(({ address }) => address);
}

Deno.test("Windows looks for an engine at its named pipes", () => {
  const pipes = ["dockerDesktopLinuxEngine", "docker_engine", "podman-machine-default"];
  assert.deepEqual(tried("windows").map(describeAddress), pipes.map((name) => `npipe:////./pipe/${name}`));
  for (const DOCKER_HOST of ["npipe:////./pipe/mine", "npipe://./pipe/mine", "npipe://\\\\.\\pipe\\mine"]) {
    assert.deepEqual(tried("windows", { DOCKER_HOST }), [{ transport: "pipe", path: "\\\\.\\pipe\\mine" }]);
  }
});

Deno.test("another system's kind of address is refused, with the kind to use", () => {
  assert.throws(() => tried("windows", { DOCKER_HOST: "unix:///d.sock" }), {
    code: "engine.unsupported",
    next: /npipe:/,
  });
  const wsl = { WSL_DISTRO_NAME: "Debian", DOCKER_HOST: "npipe:////./pipe/docker_engine" };
  assert.throws(() => tried("linux", wsl), { code: "engine.unsupported", next: /unix:/ });
});

Deno.test("WSL is Linux, except that its disk is a file on the Windows drive", () => {
  const wsl = { WSL_DISTRO_NAME: "Debian", LOCALAPPDATA: "/mnt/c/local" };
  assert.deepEqual(tried("linux", wsl), tried("linux"));
  assert.equal(defaultStateDirectory(hostOf("linux", wsl)), "/no/home/.local/state/bosn");
  const facts = {
    transport: "unix",
    dataRoot: "/data",
    operatingSystem: "Debian",
    hostname: "h",
    ownHostname: "h",
    seesDataRoot: true,
    containerdStore: false,
  } as const;
  const where = (host: Host) => [locate(host, facts).dataPaths, locate(host, facts).hostPath];
  assert.deepEqual(where(hostOf("linux", wsl)), [["/data"], "/mnt/c"]);
  assert.deepEqual(where(hostOf("darwin")), [[], "/no/home"]);
  assert.deepEqual(where(hostOf("windows")), [[], "C:\\no\\home"]);
});

Deno.test("a pipe carries both directions, and closing it fails a pending read", async () => {
  const directory = Deno.makeTempDirSync();
  const path = HERE.os === "windows" ? `\\\\.\\pipe\\bosn-test-${Deno.pid}` : `${directory}/pipe`;
  await assert.rejects(connect({ transport: "pipe", path }), Deno.errors.NotFound);
  const server = createServer((client) => client.on("error", () => {}).pipe(client));
  await new Promise<void>((resolve) => server.listen(path, resolve));
  const socket = await connect({ transport: "pipe", path });
  const reader = new ByteReader(socket);
  const line = "x".repeat(100_000);
  const [echoed] = await Promise.all([reader.line(), writeAll(socket, encode(`${line}\n`))]);
  assert.equal(echoed, line);
  const pending = reader.line();
  socket.close();
  await assert.rejects(pending);
  await assert.rejects(socket.write(encode("late")));
  await new Promise((resolve) => server.close(resolve));
  Deno.removeSync(directory, { recursive: true });
});

Deno.test("Windows paths: state, arguments, worktrees inside and Compose's mounts", () => {
  const state = defaultStateDirectory(hostOf("windows"));
  assert.equal(statePaths(WINDOWS, state).endpoint, "C:\\no\\home\\AppData\\Local\\bosn\\run\\endpoint.json");
  const given = ["a\\b", "d:/a", "\\\\server\\share"];
  assert.deepEqual(given.map((path) => absolute(WINDOWS, "C:\\w", path)), ["C:\\w\\a\\b", ...given.slice(1)]);
  assert.deepEqual(
    ["C:\\Src\\my app", "\\\\server\\share\\a", "/home/a\\b"].map(ownPathInside),
    ["/c/Src/my app", "/server/share/a", "/home/a\\b"],
  );
});

Deno.test("git's pointers are followed inside unless they name a drive", { ignore: HERE.os === "windows" }, () => {
  const targetsWith = (pointer: string) => {
    const root = Deno.makeTempDirSync();
    Deno.mkdirSync(`${root}/${pointer}`, { recursive: true });
    Deno.writeTextFileSync(`${root}/.git`, `gitdir: ${pointer}\n`);
    Deno.writeTextFileSync(`${root}/${pointer}/commondir`, "../..\n");
    Deno.writeTextFileSync(`${root}/${pointer}/gitdir`, "../../../../.git\n");
    return gitBinds([bindOf(root, "/w", false)!]).map(({ target }) => target);
  };
  assert.ok(targetsWith("main/.git/worktrees/a").includes("/w/main/.git"));
  assert.deepEqual(targetsWith("C:/.git/worktrees/a"), []);
});

Deno.test("a background job is told from a foreground one", { ignore: HERE.os !== "linux" }, async () => {
  const code = `import { isBackgroundJob } from "${import.meta.resolve("../../src/base/platform/process.ts")}";
    console.log(["linux", "darwin", "windows"].map((os) => isBackgroundJob({ os })).join());`;
  const { stdout } = await new Deno.Command("script", {
    args: ["-qec", `sh -mc '"$DENO" eval "$CODE"; "$DENO" eval "$CODE" & wait'`, "/dev/null"],
    env: { DENO: Deno.execPath(), CODE: code },
  }).output();
  assert.deepEqual(decode(stdout).match(/\w+,\w+,\w+/g), ["false,false,false", "true,true,false"]);
});

Deno.test("only on Windows is a variable found under another case", () => {
  assert.deepEqual(environmentOn(WINDOWS, { Path: "p" }), { PATH: "p", Path: "p" });
  assert.deepEqual(environmentOn({ os: "darwin" }, { Path: "p" }), { Path: "p" });
  assert.ok(HERE.env.PATH);
});

Deno.test("Windows has no door, no shell to start the daemon with, and its own way to stop things", () => {
  assert.throws(() => requireDoor(WINDOWS), { code: "door.unsupported" });
  requireDoor({ os: "darwin" });
  assert.deepEqual(withoutInheritedFiles(WINDOWS, ["bosn.exe", "a"]), ["bosn.exe", "a"]);
  assert.equal(killCommandLine(WINDOWS, 7), "taskkill /F /PID 7");
  assert.equal(new Map(heardSignals(WINDOWS)).get("SIGBREAK"), "QUIT");
  assert.equal(new Map(heardSignals({ os: "darwin" })).get("SIGQUIT"), "QUIT");
});

Deno.test("this system lets us listen for each signal that we forward", () => {
  const listener = () => {};
  for (const signal of [...heardSignals(HERE).map(([heard]) => heard), "SIGWINCH" as const]) {
    assert.doesNotThrow(() => Deno.addSignalListener(signal, listener), signal);
    Deno.removeSignalListener(signal, listener);
  }
});

// Linux's ps takes the same arguments as that of macOS.
for (const os of new Set([HERE.os, HERE.os === "linux" ? "darwin" as const : HERE.os])) {
  Deno.test(`the ${os} probe follows a real process to its end`, async () => {
    const probe = processProbe({ os });
    const args = ["eval", "await Deno.stdin.read(new Uint8Array(1))"];
    const child = new Deno.Command(Deno.execPath(), { args, stdin: "piped" }).spawn();
    const seen = await probe(child.pid);
    assert.equal(seen.state, "running");
    const identity = { pid: child.pid, startedAt: seen.startedAt };
    assert.equal(hasEnded(identity, await probe(child.pid)), false);
    assert.equal(hasEnded({ ...identity, startedAt: "another time" }, seen), true);
    await child.stdin.close();
    await child.status;
    assert.equal(hasEnded(identity, await probe(child.pid)), true);
  });
}

const REFUSED = { OpenProcess: () => null };
const listing = (pid: number, bytes: number) => (pids: Uint32Array, size: number, used: Uint32Array) => {
  [pids[0], used[0]] = [pid, Math.min(bytes, size)];
  return 1;
};
const kernels = [
  ["is running", {}, { state: "running", startedAt: "134000000000000001" }],
  ["has exited, though a handle is open", { WaitForSingleObject: () => 0 }, { state: "gone" }],
  ["hides its times", { GetProcessTimes: () => 0 }, { state: "unknown" }],
  ["is not listed", { ...REFUSED, K32EnumProcesses: listing(4, 4) }, { state: "gone" }],
  ["is another user's", { ...REFUSED, K32EnumProcesses: listing(8, 4) }, { state: "unknown" }],
  ["may be past the list's end", { ...REFUSED, K32EnumProcesses: listing(4, Infinity) }, { state: "unknown" }],
  ["cannot be listed", { ...REFUSED, K32EnumProcesses: () => 0 }, { state: "unknown" }],
] as const;
for (const [name, change, want] of kernels) {
  Deno.test(`a Windows process that ${name}`, () => {
    let open = 0;
    const kernel = {
      OpenProcess: () => (open++, {}),
      CloseHandle: () => open--,
      WaitForSingleObject: () => 0x102,
      GetProcessTimes: (_: unknown, created: BigUint64Array) => (created[0] = 134000000000000001n, 1),
      ...change,
    };
    assert.deepEqual([probeOnWindows(8, kernel as unknown as Kernel), open], [want, 0]);
  });
}

Deno.test("the executable's name chooses the verb", () => {
  const cases = [
    ["/bin/bosn", ["init"], ["init"]],
    ["./bosn-linux-x64", ["run"], ["run"]],
    ["bosn-docker", ["ps"], [":docker", "ps"]],
    ["bosn-docker", ["init", "-x"], [":init", "-x"]],
    ["/bin/docker", ["init"], [":docker", "init"]],
    ["C:\\bin\\Bosn-Compose.EXE", ["up"], [":docker", "compose", "up"]],
    ["/bosn-docker/constructor", [], []],
  ] as const;
  for (const [name, args, want] of cases) assert.deepEqual(argumentsFor(name, args), want, name);
});

Deno.test("bosn starts itself, compiled or not, whatever its file is called", () => {
  for (const executable of ["/bin/bosn", "/bin/bosn-docker", "C:\\bin\\docker-compose.exe"]) {
    const [program = "", ...args] = selfCommand({ compiled: true, executable, root: "/unused" }, ["__daemon"]);
    assert.deepEqual([program, argumentsFor(program, args)], [executable, ["__daemon"]]);
  }
  const fromSource = selfCommand({ compiled: false, executable: "/bin/deno", root: "/src" }, ["__daemon"]);
  assert.deepEqual([fromSource[0], ...fromSource.slice(-2)], ["/bin/deno", "/src/main.ts", "__daemon"]);
  assert.ok(fromSource.includes("--v8-flags=--optimize-for-size"));
});
