// Gives a worktree's networks small subnets, so that the engine does not run out of addresses.
import { decode } from "../../base/text.ts";
import { freeSubnet, hostSubnets } from "./subnets.ts";
import { readSubnets } from "../../engine/addresses.ts";
import type { Answer } from "../exchange.ts";
import { type JsonObject, objectAt, objectsAt, setAt, textAt } from "../json_body.ts";
import type { DoorRequest } from "../request.ts";
import { withAdvice } from "./clashes.ts";

const OVERLAPS = /overlaps|already used|conflicts with network/i;
const ATTEMPTS = 5;

/** Sends a worktree's network with a small subnet, unless the user chose one. */
export async function withSmallSubnet(
  { store: { engine: { api, info }, locks }, worktree }: DoorRequest,
  body: JsonObject,
  send: (body: JsonObject) => Promise<Answer>,
): Promise<Answer> {
  const ipam = objectAt(body, "IPAM");
  const [chosen] = objectsAt(ipam, "Config").map((config) => textAt(config, "Subnet"));
  const isUsual = ["", "bridge"].includes(textAt(body, "Driver")) && ["", "default"].includes(textAt(ipam, "Driver")) &&
    body.EnableIPv4 !== false && !body.ConfigFrom && !body.ConfigOnly;
  if (!worktree || !isUsual || chosen !== undefined) {
    const answer = await send(body);
    const clashes = chosen && answer.status >= 400 && OVERLAPS.test(decode(answer.body));
    return clashes
      ? withAdvice(answer, `the fixed subnet ${chosen} cannot be isolated, so only one checkout at a time can have it.`)
      : answer;
  }
  using _lock = await locks.acquire("subnets");
  const taken = [...await readSubnets(api), ...hostSubnets()];
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const subnet = freeSubnet(taken, info.addressPools);
    if (!subnet) break;
    const small = { ...body };
    setAt(small, "IPAM", { ...ipam, Config: [{ Subnet: subnet }] });
    const answer = await send(small);
    if (answer.status < 400 || !OVERLAPS.test(decode(answer.body))) return answer;
    // An engine in a VM has routes that this machine does not show.
    taken.push(subnet.replace(/\/\d+$/, "/16"));
  }
  return await send(body);
}
