// Docker gives each network a 65,000-address subnet, and so runs out at 31. A worktree's get 256 addresses each.
import { attempt } from "../../base/errors.ts";
import { decode } from "../../base/text.ts";

/** From Docker's own default pools, which a company's network has had to avoid already; the last is for when all are taken. */
const POOLS = ["172.27.0.0/16", "172.26.0.0/16", "172.23.0.0/16", "172.22.0.0/16", "10.213.0.0/16"];
const PREFIX = 24;
/** A VPN that takes all traffic does so with a few very wide routes, which say nothing about what is in use. */
const WIDEST_PREFIX = 8;

function rangeOf(cidr: string): { start: number; end: number; prefix: number } | undefined {
  const [, address, bits] = /^(\d+\.\d+\.\d+\.\d+)\/(\d+)$/.exec(cidr) ?? [];
  if (address === undefined) return undefined;
  const number = address.split(".").reduce((sum, part) => sum * 256 + Number(part), 0);
  const size = 2 ** (32 - Number(bits));
  const start = number - number % size;
  return { start, end: start + size, prefix: Number(bits) };
}

/** `chosenPools` are those that the engine was configured with, if any. */
export function freeSubnet(taken: readonly string[], chosenPools: readonly string[]): string | undefined {
  const used = taken.flatMap((cidr) => rangeOf(cidr) ?? []).filter(({ prefix }) => prefix >= WIDEST_PREFIX);
  const size = 2 ** (32 - PREFIX);
  for (const pool of (chosenPools.length > 0 ? chosenPools : POOLS).flatMap((cidr) => rangeOf(cidr) ?? [])) {
    for (let start = pool.start; start + size <= pool.end; start += size) {
      if (used.some((range) => range.start < start + size && start < range.end)) continue;
      return `${[24, 16, 8, 0].map((shift) => start >>> shift & 255).join(".")}/${PREFIX}`;
    }
  }
}

/** Of /proc/net/route, whose numbers are little-endian hex. */
export function parseRoutes(table: string): string[] {
  return table.split("\n").slice(1).flatMap((line) => {
    const [, destination, , , , , , mask] = line.trim().split(/\s+/);
    if (!destination || !mask) return [];
    const prefix = parseInt(mask, 16).toString(2).replaceAll("0", "").length;
    return [`${Uint8Array.fromHex(destination).reverse().join(".")}/${prefix}`];
  });
}

/** Parses the output of macOS's `netstat -rn -f inet`, which leaves a destination's trailing zeros out. */
export function parseNetstat(table: string): string[] {
  return table.split("\n").flatMap((line) => {
    const [, address, prefix] = /^(\d+(?:\.\d+){0,3})(?:\/(\d+))?\s/.exec(line) ?? [];
    if (address === undefined) return [];
    const parts = address.split(".");
    return [`${[...parts, "0", "0", "0"].slice(0, 4).join(".")}/${prefix ?? 8 * parts.length}`];
  });
}

function routesOfHost(): string[] {
  if (Deno.build.os !== "darwin") return parseRoutes(Deno.readTextFileSync("/proc/net/route"));
  return parseNetstat(
    decode(new Deno.Command("/usr/sbin/netstat", { args: ["-rn", "-f", "inet"] }).outputSync().stdout),
  );
}

/** The subnets of this host's interfaces and routes, a VPN's included. */
export function hostSubnets(): string[] {
  return [
    ...attempt(() => Deno.networkInterfaces().map(({ cidr }) => cidr)) ?? [],
    ...attempt(routesOfHost) ?? [],
  ];
}
