import assert from "node:assert/strict";
import { dirname } from "node:path";
import { DAY } from "../../src/base/clock.ts";
import { EngineApi } from "../../src/engine/api.ts";
import { contents, door } from "../support/door.ts";
import { ON_PODMAN, startPrivateEngine } from "../support/engine.ts";
import { startImageRegistry } from "../support/image_registry.ts";
import { CHECKOUT, PLAIN_STACK, Project, waitFor } from "../support/project.ts";

const SCRIPT = `
n=$1 base=$2
try() { echo "> $1"; "$@" 2>&1; echo "= $?"; }
d() { try docker "$@" | sed "s/$n/NAME/g; s/[0-9a-f]\\{64\\}/ID/g; /error waiting for container: context canceled/d; /^bosn: Data is in the trash/d; /^bosn: To undo/d"; }
d run --rm $base sh -c 'echo out; exit 7'
d run --rm $base no-such-program
d inspect no-such-thing
d volume create --label mine=1 $n
d volume inspect --format '{{.Labels.mine}}' $n
d network create $n
d run --detach --init --name $n --network $n --volume $n:/data --memory 64m $base sh -c 'echo logged; exec sleep 600'
d create --name $n $base
head -c 3000000 /dev/zero | d exec --interactive $n wc -c
d exec --tty $n sh -c 'test -t 1 && echo terminal'
d cp ./payload $n:/data/copy
docker cp $n:/data/copy - | tar -xO
d logs $n
d events --since 1 --until "$(($(date +%s) + 1))" --filter container=$n --filter event=start --format '{{.Action}}'
d volume rm $n
d kill $n
d wait $n
d commit $n $n:saved
docker save $n:saved >image.tar
d rmi $n:saved
d load --quiet <image.tar
d rmi $n:saved
d rm $n
d network rm $n
d volume rm $n
`;

Deno.test("one script of commands gives the same results direct and through the door", async () => {
  await using project = await Project.create({ "script.sh": SCRIPT, "payload": "copied\n" });
  const script = (name: string) => ["script.sh", `${project.family}-${name}`, project.engine.baseImage];
  const direct = await project.ok(script("a"), { program: "sh" });
  assert.match(direct, /out\n= 7\n.*3000000\n.*terminal\r\n.*copied\n.*logged\n.*start\n.*137\n.*Loaded image/s);
  assert.equal(await project.ok(["wrap", "--", "sh", ...script("b")]), direct);

  assert.equal((await project.bosn(["docker", "run", "--rm", project.engine.baseImage, "false"])).code, 1);
  assert.equal((await project.bosn(["wrap", "--", "no-such-program"])).code, 127);
});

Deno.test("the door classes, keeps and prunes by workspace", async () => {
  await using engine = await startPrivateEngine();
  await using project = await Project.create({ "Dockerfile": "FROM $BASE\nRUN echo one >/built\n" }, { engine });
  await project.addWorktrees("branch", "other");
  const [branch, other] = [{ cwd: "../branch" }, { cwd: "../other" }];
  await project.docker("volume", "create", "before");
  await project.docker("network", "create", "theirs");
  await project.docker("create", "--name=bystander", engine.baseImage);
  await project.docker("commit", "bystander", "bystander:1");
  const untouched = await contents(engine);
  const fill = async (name: string, options = {}) => {
    await door(project, `network create ${name}`, options);
    await door(project, `create --name ${name} --network ${name} -v ${name}:/a -v /b -v before:/c $BASE true`, options);
    await door(project, `volume create ${name}-loose`, options);
  };
  await fill("main");
  await fill("branch", branch);
  await fill("other", other);
  await door(project, "build -t other:1 .", { ...other, env: { DOCKER_BUILDKIT: "0" } });

  // The socket is private, and a cache's log is capped unless the user chose.
  const socket = (await project.ok(["wrap", "--", "printenv", "DOCKER_HOST"])).trim().replace("unix://", "");
  assert.deepEqual([socket, dirname(socket)].map((path) => Deno.statSync(path).mode! & 0o077), [0, 0]);
  const asCache = { ...other, env: { BOSN_DOOR_DATA: "cache" } };
  await door(project, "create --name capped $BASE", asCache);
  await door(project, "create --name chosen --log-opt max-file=1 $BASE", asCache);
  const api = new EngineApi({ transport: "unix", path: engine.socketPath }, 41);
  const logs = await Promise.all(["capped", "chosen", "main"].map(async (name) => {
    const { text } = await api.call({ method: "GET", path: `${ON_PODMAN ? "/libpod" : ""}/containers/${name}/json` });
    const { Size, Config } = JSON.parse(text).HostConfig.LogConfig;
    return Size ?? Config["max-size"];
  }));
  assert.deepEqual(logs.map((cap) => /^20m/i.test(cap ?? "")), [true, false, false]);

  // A prune reaches only its own workspace's caches.
  {
    const before = await contents(engine);
    const asCache = { ...branch, env: { BOSN_DOOR_DATA: "cache" } };
    await fill("spare", asCache);
    const said = await door(project, "system prune -af --volumes", branch) +
      await door(project, "volume prune -f", { ...branch, env: { DOCKER_API_VERSION: "1.41" } });
    assert.match(said, /Deleted Containers:\n[0-9a-f]{64}\n.*Deleted Networks:\nspare\n.*Total reclaimed space/s);
    assert.deepEqual(await contents(engine), before);
    assert.match(await project.ok(["why", "spare-loose"]), /pruned/);
    await project.ok(["done", "--no-trash"], branch);
  }

  // Kept data survives a prune, the clocks and pressure.
  await project.ok(["done", "--no-trash"], other);
  await door(project, "system prune -af --volumes");
  await project.age(400 * DAY);
  await project.ok(["gc", "--apply", "--all", "--free=1TiB"]);
  const { containers, volumes, networks, images } = await contents(engine);
  assert.deepEqual(containers, ["bystander", "main"]);
  assert.deepEqual(volumes.map((name) => name.length === 64 ? "anonymous" : name).sort(), [
    "anonymous",
    "before",
    "main",
    "main-loose",
  ]);
  assert.deepEqual([networks, images], [[...untouched.networks, "main"].sort(), untouched.images]);
  assert.equal((await project.ok(["status", "--all"])).match(/ kept data {2}/g)?.length, 5);

  // A running container outlives the daemon, the clocks and pressure.
  await door(project, "run -d --init --name service -v service:/app/node_modules $BASE sleep 600", other);
  await project.killDaemon();
  await project.ok(["gc"]);
  await project.age(400 * DAY);
  await project.ok(["gc", "--apply", "--all", "--free=1TiB"]);
  await door(project, "system prune -af --volumes", other);
  assert.equal(await project.docker("exec", "service", "echo", "alive"), "alive");

  // The clocks start when the container stops, whether or not a daemon saw that.
  await project.age(400 * DAY);
  await project.docker("kill", "service");
  assert.deepEqual((await project.json(["gc", "--apply"])).removed, []);
  await door(project, "start service", other);
  await project.age(400 * DAY);
  await door(project, "rm -f service", other);
  assert.deepEqual((await project.json(["gc", "--apply"])).removed, []);
  await project.age(400 * DAY);
  assert.deepEqual((await project.json(["gc", "--apply"])).removed, ["service"]);

  // A pulled image is counted with all its tags, unless the engine had it.
  {
    await using registry = await startImageRegistry(engine);
    await project.docker("commit", "--change=ENV A=1", "bystander", "fresh:1");
    await registry.publish("new:1", "fresh:1");
    await registry.publish("old:1", "bystander:1");
    await registry.publish("new:latest", "fresh:1");
    await project.docker("rmi", "fresh:1");
    for (const name of ["new:1", "new:latest", "old:1"]) await door(project, `pull ${registry.open}/${name}`);
    await project.age(400 * DAY);
    assert.deepEqual((await project.json(["gc", "--apply"])).removed, [`${registry.open}/new:1`]);
    await project.docker("rmi", `${registry.open}/old:1`);
  }

  // `done` lists the kept data that it removes, even after the database was lost.
  await project.ok(["done"], other);
  await door(project, "rm -v main");
  await project.ok(["__daemon", "--stop"]);
  Deno.removeSync(`${project.state}/bosn.sqlite3`);
  await project.ok(["gc"]);
  assert.match(await project.ok(["done", "--data"]), /volume +main-loose/);
  assert.deepEqual(await contents(engine), untouched);
});

Deno.test("wrap --done gives back what it made, however it ends", async () => {
  await using project = await Project.create(PLAIN_STACK);
  const { family, engine: { baseImage } } = project;
  await door(project, `volume create ${family}-kept`);
  const job = `docker run -d --init --name ${family} -v ${family}:/a -v ${family}-kept:/b ${baseImage} sleep 600`;
  assert.equal((await project.bosn(["wrap", "--done", "--", "sh", "-c", `${job}; exit 3`])).code, 3);
  const left = { containers: [], volumes: [`${family}-kept`], images: [] };
  assert.deepEqual(await project.everything(), left);

  const killed = project.spawn(["wrap", "--done", "--", "sh", "-c", `${job} && echo made && cat`]);
  await killed.prints(/made/);
  killed.kill("SIGKILL");
  await killed.end();
  await waitFor("its container and volume to go", async () => !await project.exists("volume", family));
  assert.deepEqual(await project.everything(), left);
});

Deno.test("under wrap, bosn run works, a container can use the socket, and a dead daemon is replaced", async () => {
  await using project = await Project.create(PLAIN_STACK);
  const shell = project.spawn(["wrap", "--", "sh"], { env: { BOSN: `${CHECKOUT}/bin/bosn` } });
  await shell.type("$BOSN run -- echo nested-$((1 + 1)) </dev/null\n");
  await shell.prints(/nested-2/);

  const hostFiles = "$(for d in /usr /lib /lib64; do [ -d $d ] && echo -v $d:$d:ro; done)";
  await shell.type(
    `docker run --rm ${hostFiles} -v "$(command -v docker):/docker" -v "\${DOCKER_HOST#unix://}:/var/run/docker.sock" ${project.engine.baseImage} ` +
      "/docker version --format 'inner-{{.Server.Os}}'\n",
  );
  await shell.prints(/inner-linux/);

  await project.killDaemon();
  await shell.type(`until docker volume create ${project.family} 2>/dev/null; do sleep 0.1; done\n`);
  await shell.prints(new RegExp(`^${project.family}$`, "m"));
  assert.deepEqual(await project.owned("volume"), [project.family]);
});

Deno.test("a client that vanishes from a stream leaves no connection open", async () => {
  await using project = await Project.create({});
  const { family } = project;
  await door(project, ["run", "-di", "--name", family, "$BASE", "sh", "-c", "echo up; exec cat"]);
  const sockets = () => {
    const directory = `/proc/${project.endpoint.pid}/fd`;
    const links = new Deno.Command("find", { args: [directory, "-lname", "socket:*"] }).outputSync().stdout;
    return new TextDecoder().decode(links).split("\n").length;
  };
  // While a container runs, the daemon follows the engine's events on a connection of its own.
  await project.ok(["gc", "--apply"]);
  const quiet = sockets();
  const streams = `docker logs -f ${family} & a=$!; docker exec ${family} sh -c 'echo in; exec sleep 600' & b=$!
    docker exec ${family} yes | (head -n 1; exec sleep 600) & c=$!; read go; kill -9 $a $b $c; echo killed; cat`;
  const clients = project.spawn(["wrap", "--", "sh", "-c", streams]);
  for (const line of [/^up/m, /^in/m, /^y/m]) await clients.prints(line);
  assert.ok(sockets() >= quiet + 3);
  await clients.type("go\n");
  await clients.prints(/killed/);
  await waitFor("the door to close them", () => sockets() <= quiet);
  await clients.end();
});
