// Containers with their addresses and published ports.
import * as v from "valibot";
import type { Labels } from "../model/labels.ts";
import type { EngineApi } from "./api.ts";

const text = v.nullish(v.string(), "");
const endpoints = v.nullish(
  v.object({
    Networks: v.nullish(
      v.record(v.string(), v.object({ IPAddress: text, GlobalIPv6Address: text, Gateway: text })),
      {},
    ),
  }),
  {},
);
const listed = v.object({
  Id: v.string(),
  Created: v.number(),
  State: text,
  Labels: v.nullish(v.record(v.string(), v.string()), {}),
  Ports: v.nullish(v.array(v.object({ PublicPort: v.optional(v.number()), Type: text })), []),
  NetworkSettings: endpoints,
});

export interface NetworkedContainer {
  readonly id: string;
  readonly createdAtSeconds: number;
  /** True also while it is paused, or about to be restarted. */
  readonly isRunning: boolean;
  readonly labels: Labels;
  /** The names of its networks. */
  readonly networks: readonly string[];
  readonly addresses: readonly string[];
  /** The host's TCP ports that lead to it now. */
  readonly tcpPorts: readonly number[];
}

/** Lists the containers that run or, given `labels`, all that have those labels. Each is `NAME` or `NAME=VALUE`. */
export async function readNetworked(api: EngineApi, labels?: readonly string[]): Promise<NetworkedContainer[]> {
  const query = labels && { all: "1", filters: JSON.stringify({ label: labels }) };
  const containers = await api.json({ method: "GET", path: "/containers/json", query }, v.array(listed));
  return containers.map(({ Id, Created, State, Labels, Ports, NetworkSettings: { Networks } }) => ({
    id: Id,
    createdAtSeconds: Created,
    isRunning: ["running", "paused", "restarting"].includes(State),
    labels: Labels,
    networks: Object.keys(Networks),
    addresses: Object.values(Networks).flatMap((one) => [one.IPAddress, one.GlobalIPv6Address]).filter(Boolean),
    tcpPorts: Ports.flatMap(({ PublicPort, Type }) => Type === "tcp" && PublicPort ? [PublicPort] : []),
  }));
}

/** The address of a running container that has exactly one, and the gateway of its network. */
export async function readSoleAddress(
  api: EngineApi,
  id: string,
): Promise<{ address: string; gateway: string } | undefined> {
  const found = await api.find(`/containers/${id}/json`, v.object({ NetworkSettings: endpoints }));
  const [only, ...others] = Object.values(found?.NetworkSettings.Networks ?? {});
  return only?.IPAddress && others.length === 0 ? { address: only.IPAddress, gateway: only.Gateway } : undefined;
}

/** The address on which a network publishes a port whose address was left out. Undefined for every address. */
export async function readDefaultHostAddress(api: EngineApi, network: string): Promise<string | undefined> {
  const options = v.object({ Options: v.nullish(v.record(v.string(), v.string()), {}) });
  const found = await api.find(`/networks/${encodeURIComponent(network)}`, options);
  const address = found?.Options["com.docker.network.bridge.host_binding_ipv4"];
  return address === "0.0.0.0" ? undefined : address;
}

/** A container's volumes and binds that are not read-only. `volume` is absent for a bind. */
export async function readWritableMounts(
  api: EngineApi,
  id: string,
): Promise<{ volume?: string; source: string; target: string }[]> {
  const mount = v.object({
    Type: text,
    Name: text,
    Source: text,
    Destination: text,
    RW: v.nullish(v.boolean(), false),
  });
  const found = await api.find(`/containers/${id}/json`, v.object({ Mounts: v.nullish(v.array(mount), []) }));
  return (found?.Mounts ?? []).filter(({ Type, RW }) => RW && (Type === "volume" || Type === "bind"))
    .map(({ Type, Name, Source, Destination }) => ({
      volume: Type === "volume" ? Name : undefined,
      source: Source,
      target: Destination,
    }));
}
