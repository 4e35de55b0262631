// A main checkout and two isolated worktrees all use the volume name `db`, while the daemon crashes at random steps.
// What a user expects: a checkout only ever mounts its own database, and only its own commands take that away.
import assert from "node:assert/strict";
import { DAY } from "../../src/base/clock.ts";
import type { DockerClient } from "./docker_clients.ts";
import type { Thing } from "./model_engine.ts";
import { Random } from "./random.ts";
import { stage } from "./stage.ts";
import type { Workspace } from "./world.ts";

const SEEDS = 12;
const STEPS = 25;
const containerOf = ({ path }: Workspace) => `app-${path.at(-1)}`;

const COMMANDS: Record<string, (docker: DockerClient) => Promise<unknown>> = {
  "volume create": (docker) => docker.createVolume("db"),
  "create": (docker) => docker.create(containerOf(docker.workspace), { Binds: ["db:/data"] }),
  "rm": (docker) => docker.call(`DELETE /containers/${containerOf(docker.workspace)}`),
  "volume rm": (docker) => docker.call("DELETE /volumes/db"),
  "volume prune": (docker) => docker.prune("volume"),
};

for (let seed = 0; seed < SEEDS; seed++) {
  Deno.test(`no checkout mounts or removes another's database (seed ${seed})`, async () => {
    using it = await stage();
    const { engine } = it.world;
    const workspaces = it.world.workspaces.slice(0, 3);
    const random = new Random(seed);
    for (const workspace of workspaces.filter(({ linked }) => linked)) workspace.ownVolumes = ["db"];
    const owners = new Map<Thing, Workspace>();

    for (let step = 0; step < STEPS; step++) {
      const at = random.pick(workspaces)!;
      const name = random.pick(Object.keys(COMMANDS))!;
      const start = () => it.daemon.docker(at, COMMANDS[name]);
      if (random.chance(0.3)) await it.crashDuring(start, random.pick([1, 2, 3, 4, 6, 9])!);
      else await it.act(start);
      if (random.chance(0.2)) await it.passAfter(30 * DAY);

      const context = `after ${name} in ${at.path}, at step ${step}`;
      for (const volume of engine.all("volume").filter(({ id }) => id.startsWith("db"))) {
        if (!owners.has(volume)) owners.set(volume, at);
      }
      for (const [volume, owner] of owners) {
        if (engine.things.has(volume)) continue;
        assert.ok(owner === at && name === "volume rm", `${owner.path} lost its database ${context}`);
        owners.delete(volume);
      }

      for (const workspace of workspaces) {
        const mounted = engine.find("container", containerOf(workspace))?.mounts?.find((one) => owners.has(one));
        const owner = mounted && owners.get(mounted);
        assert.ok(!owner || owner === workspace, `a wrong database ${context}`);
      }
    }
    assert.ok(owners.size > 0);
  });
}
