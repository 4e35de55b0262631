// IP addresses as text, spelled so that equal addresses are equal strings.
import { BlockList } from "node:net";

/** One end of a TCP connection. */
export interface TcpEnd {
  readonly address: string;
  readonly port: number;
}

/** An IPv6 address in its shortest form. One that only wraps an IPv4 address becomes that address. */
export function canonicalAddress(text: string): string {
  if (!text.includes(":")) return text;
  const shortest = URL.parse(`http://[${text.replace(/%.*/, "")}]`)?.hostname.slice(1, -1) ?? text;
  const wrapped = /^::ffff:(\w+):(\w+)$/.exec(shortest)?.slice(1).map((group) => parseInt(group, 16));
  return wrapped?.flatMap((group) => [group >> 8, group & 255]).join(".") ?? shortest;
}

export function isIpv6(address: string): boolean {
  return address.includes(":");
}

/** Whether the address is this machine's own: a loopback address, or that of one of its interfaces. */
export function isOwnAddress(address: string): boolean {
  return address === "::1" || address.startsWith("127.") ||
    Deno.networkInterfaces().some((one) => canonicalAddress(one.address) === address);
}

export function isInSubnet(address: string, cidr: string): boolean {
  const [network = "", prefix] = cidr.split("/");
  if (isIpv6(network) !== isIpv6(address)) return false;
  const family = isIpv6(address) ? "ipv6" : "ipv4";
  const subnet = new BlockList();
  subnet.addSubnet(network, Number(prefix), family);
  return subnet.check(address, family);
}
