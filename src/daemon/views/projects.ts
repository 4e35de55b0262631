// The Compose projects that bosn knows, with their ports.
import { totalBytes } from "../../base/units.ts";
import {
  isListed,
  type KnownProject,
  knownProjects,
  placeOfProject,
  type ProjectWhereabouts,
} from "../../compose/known_projects.ts";
import { hostNameOf, webAddress } from "../../compose/ports/web_address.ts";
import { parsePort } from "../../door/isolation/ports.ts";
import { routesIn } from "../../compose/ports/routes_label.ts";
import { readPublishedPorts } from "../../engine/addresses.ts";
import type { Container } from "../../engine/objects.ts";
import { COMPOSE_PROJECT, COMPOSE_SERVICE } from "../../model/labels.ts";
import type { Resource } from "../../model/resource.ts";
import { branchAt } from "../../store/scope/git.ts";
import type { Reader } from "./reader.ts";

export interface ServicePort {
  readonly service: string;
  readonly container: number;
  readonly host: number;
  readonly protocol: string;
  /** The host port that the file asks for, if this one was moved. */
  readonly original?: number;
  /** Whether the router holds the original port. */
  readonly routed?: true;
  /** Where a browser reaches it. */
  readonly url?: string;
}

export interface ProjectView extends ProjectWhereabouts {
  readonly name: string;
  readonly containers: readonly Container[];
  readonly rows: readonly Resource[];
  readonly branch: string | null;
  readonly state: "running" | "partly running" | "stopped" | "down";
  /** While it is down, those that its worktree keeps. */
  readonly ports: readonly ServicePort[];
  /** Of its containers and volumes, as last measured. Null for one that is not bosn's. */
  readonly bytes: number | null;
  /** How many of those have no size yet. */
  readonly unmeasured: number;
}

/** Lists the projects that `isWanted` accepts: by default those that have containers, or objects of bosn's. */
export async function listProjects(
  reader: Reader,
  isWanted: (project: KnownProject) => boolean = isListed,
): Promise<ProjectView[]> {
  const { registry } = reader;
  const { engine, listing } = await reader.list();
  const published = engine ? await readPublishedPorts(engine.api) : [];
  const moved = registry?.isolation.ports() ?? [];
  const listed = [...knownProjects(listing, registry).values()].filter(isWanted);

  return listed.map((project): ProjectView => {
    const { name, containers: members, rows } = project;
    const own = rows.length > 0 ? rows : undefined;
    const place = placeOfProject(project, registry);
    const { directory } = place;
    const kept = moved.filter(({ project }) => project === name).map((move): ServicePort => {
      const { service, exposed } = move;
      const { port: host, protocol } = parsePort(move.moved);
      const original = parsePort(move.original).port;
      return { service, container: parsePort(exposed).port, host, protocol, ...original === host ? {} : { original } };
    });
    const live = published.filter(({ labels }) => labels[COMPOSE_PROJECT] === name).map((one): ServicePort =>
      kept.find(({ host, protocol }) => host === one.port && protocol === one.protocol) ??
        {
          service: one.labels[COMPOSE_SERVICE] ?? "",
          container: one.containerPort,
          host: one.port,
          protocol: one.protocol,
        }
    );
    const ports = [...live, ...kept.filter(({ service }) => !live.some((one) => one.service === service))];
    const routes = members.flatMap(({ labels }) => routesIn(labels)?.routes ?? []);
    const hostName = hostNameOf(registry, name, directory);
    const described = (port: ServicePort): ServicePort => {
      const route = routes.find(({ privatePort }) => port.protocol === "tcp" && privatePort === port.host);
      return { ...port, ...route && { original: route.port, routed: true }, url: webAddress(hostName, port) };
    };
    const running = members.filter(({ state }) => state === "running").length;

    return {
      ...place,
      name,
      containers: members,
      rows,
      branch: place.isGone ? null : branchAt(directory),
      state: members.length === 0
        ? "down"
        : running === 0
        ? "stopped"
        : running < members.length
        ? "partly running"
        : "running",
      // The engine lists a port once for IPv4 and once for IPv6.
      ports: [...new Map(ports.map((port) => [`${port.host}/${port.protocol}`, described(port)])).values()]
        .sort((a, b) =>
          a.service.localeCompare(b.service) || a.container - b.container || a.protocol.localeCompare(b.protocol)
        ),
      bytes: own ? totalBytes(own) : null,
      unmeasured: own?.filter(({ kind, bytes }) => kind !== "network" && bytes === null).length ?? 0,
    };
  }).sort((a, b) => a.directory.localeCompare(b.directory));
}
