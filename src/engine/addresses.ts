// The ports and subnets that the engine has given out.
import * as v from "valibot";
import type { EngineApi } from "./api.ts";

const text = v.nullish(v.string(), "");
const publisher = v.object({
  Names: v.array(v.string()),
  Labels: v.nullish(v.record(v.string(), v.string()), {}),
  Ports: v.nullish(
    v.array(v.object({ IP: text, PrivatePort: v.number(), PublicPort: v.optional(v.number()), Type: text })),
    [],
  ),
});

export interface PublishedPort {
  readonly address: string;
  readonly port: number;
  readonly protocol: string;
  readonly containerPort: number;
  readonly container: string;
  readonly labels: Readonly<Record<string, string>>;
}

export async function readPublishedPorts(api: EngineApi): Promise<PublishedPort[]> {
  const running = await api.json({ method: "GET", path: "/containers/json" }, v.array(publisher));
  return running.flatMap(({ Names: [name = ""], Labels: labels, Ports }) =>
    Ports.flatMap(({ IP: address, PublicPort: port, PrivatePort: containerPort, Type: protocol }) =>
      port ? [{ address, port, protocol, containerPort, container: name.replace(/^\//, ""), labels }] : []
    )
  );
}

export async function readSubnets(api: EngineApi): Promise<string[]> {
  const ipam = v.object({ Config: v.nullish(v.array(v.object({ Subnet: text })), []) });
  const networks = await api.json(
    { method: "GET", path: "/networks" },
    v.array(v.object({ IPAM: v.nullish(ipam, {}) })),
  );
  return networks.flatMap(({ IPAM }) => IPAM.Config.map(({ Subnet }) => Subnet));
}
