// What `docker` and `docker compose` ask of the door. Names are few, so that workspaces meet on them.
import { COMPOSE_DIRECTORY, COMPOSE_PROJECT } from "../../src/model/labels.ts";
import { callDoor, type CreateBody } from "./model_door.ts";
import type { Thing } from "./model_engine.ts";
import { PACKAGES_VOLUME } from "./model_objects.ts";
import type { SimulatedDaemon } from "./simulated_daemon.ts";
import { CLIENTS_TAG, type Workspace, type World } from "./world.ts";

export const VOLUME_NAMES = ["db", PACKAGES_VOLUME, "shop_data"] as const;
const CONTAINER_NAMES = ["", "", "web", "worker"] as const;
const PROJECTS = ["shop", "blog"] as const;

export class DockerClient {
  readonly world: World;

  constructor(readonly daemon: SimulatedDaemon, readonly workspace: Workspace) {
    this.world = daemon.world;
  }

  call(line: string, body?: CreateBody, isCompose = false) {
    return callDoor(this.daemon, this.workspace, line, body, isCompose);
  }

  createVolume(name: string) {
    return this.call("POST /volumes/create", { Name: name });
  }

  create(name: string, HostConfig: CreateBody["HostConfig"] = {}, Labels = {}) {
    const { engine } = this.world;
    if (!engine.find("image", CLIENTS_TAG)) engine.build("user", CLIENTS_TAG, {}, 1);
    return this.call(`POST /containers/create?name=${name}`, { Image: CLIENTS_TAG, Labels, HostConfig });
  }

  start(container: string) {
    return this.call(`POST /containers/${container}/start`);
  }

  /** With `all`, so that a volume prune reaches named volumes too. */
  prune(kind: Thing["kind"]) {
    return this.call(`POST /${kind}s/prune${kind === "volume" ? '?filters={"all":["true"]}' : ""}`);
  }

  async composeUp(project: string, service: string) {
    const { engine } = this.world;
    const Labels = { [COMPOSE_PROJECT]: project };
    const [network, volume, name] = [`${project}_default`, `${project}_data`, `${project}-${service}-1`];
    if (!this.workspace.linked) this.world.oracle.door.listed(project);
    if (!await this.#list(project, true)) return;
    if (!engine.find("network", network)) await this.call("POST /networks/create", { Name: network, Labels });
    if (!await this.call(`GET /volumes/${volume}`)) await this.call("POST /volumes/create", { Name: volume, Labels });
    if (!engine.find("container", name)) {
      const host = { Binds: [`${volume}:/data`], NetworkMode: network };
      await this.create(name, host, { ...Labels, [COMPOSE_DIRECTORY]: this.workspace.path });
    }
    await this.start(name);
  }

  async composeDown(project: string, withVolumes: boolean) {
    if (!await this.#list(project, false)) return;
    for (const { id, labels } of this.world.engine.all("container")) {
      if (labels[COMPOSE_PROJECT] !== project) continue;
      await this.call(`POST /containers/${id}/stop`);
      await this.call(`DELETE /containers/${id}${withVolumes ? "?v=1" : ""}`);
    }
    await this.call(`DELETE /networks/${project}_default`);
    if (withVolumes) await this.call(`DELETE /volumes/${project}_data`);
  }

  /** Only the listing of an `up` is a use. */
  #list(project: string, isUp: boolean) {
    return this.call(`GET /containers/json?filters={"label":["${COMPOSE_PROJECT}=${project}"]}`, undefined, isUp);
  }
}

/** A client's container, or one that was there before. */
function someContainer({ engine, random }: World) {
  const fits = ({ image }: Thing) => image?.names.includes(CLIENTS_TAG);
  return random.pick(engine.all("container").filter(fits))?.id;
}

type Command = (client: DockerClient, world: World) => Promise<unknown>;

export const COMMANDS: Record<string, readonly [weight: number, Command]> = {
  "docker volume create": [4, (client, { random }) => client.createVolume(random.pick(VOLUME_NAMES))],
  "docker network create": [1, (client) => client.call("POST /networks/create", { Name: "net" })],
  "docker run": [10, async (client, world) => {
    const { random, engine } = world;
    const [name, lender] = [random.pick(CONTAINER_NAMES), random.chance(0.25) && someContainer(world)];
    const created = await client.create(name, {
      Binds: random.chance(0.6) ? [`${random.pick(VOLUME_NAMES)}:/data`] : [],
      VolumesFrom: lender ? [lender] : [],
      NetworkMode: random.chance(0.3) ? "net" : undefined,
    });
    const handle = name || engine.all("container").findLast(({ maker }) => maker === "client")?.id;
    if (created && handle && random.chance(0.6)) await client.start(handle);
  }],
  "docker start": [4, (client, world) => client.start(someContainer(world) ?? "web")],
  "docker stop": [4, (client, world) => client.call(`POST /containers/${someContainer(world) ?? "web"}/stop`)],
  "docker rm": [3, (client, world) => {
    const flags = world.random.pick(["", "?force=1", "?force=1&v=1"]);
    return client.call(`DELETE /containers/${someContainer(world) ?? "web"}${flags}`);
  }],
  "docker volume rm": [1, (client, { random }) => client.call(`DELETE /volumes/${random.pick(VOLUME_NAMES)}`)],
  "docker prune": [8, (client, { random }) => client.prune(random.pick(["container", "volume", "volume", "network"]))],
  "compose up": [6, (client, { random }) => client.composeUp(random.pick(PROJECTS), random.pick(["db", "app"]))],
  "compose down": [2, (client, { random }) => client.composeDown(random.pick(PROJECTS), random.chance(0.3))],
};
