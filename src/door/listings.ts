// Leaves bosn's own machinery out of the engine's listings, so that a client sees what it would see without bosn.
// `docker volume rm $(docker volume ls -q)` then cannot empty the trash.

import { decode, encode } from "../base/text.ts";
import { isBosnsOwn, PROBE_LABEL, TRASH_LABEL, VAULT_LABEL } from "../model/labels.ts";
import { isMarkerName } from "../model/names.ts";
import type { Address } from "../base/platform/socket.ts";
import type { Answer, Exchange } from "./exchange.ts";
import { isJsonObject, labelsAt, textAt } from "./json_body.ts";

const LISTINGS = ["/containers/json", "/volumes", "/images/json", "/system/df"];
/** Every listing that has something to hide has one of these texts. The others pass as they came. */
const HINTS = [PROBE_LABEL, TRASH_LABEL, VAULT_LABEL, '"bosn-k-', '"bosn-p-'];

export function isListing({ method, path }: Exchange): boolean {
  return method === "GET" && LISTINGS.includes(path);
}

function isHidden(item: unknown): boolean {
  if (!isJsonObject(item)) return false;
  return isBosnsOwn({ labels: labelsAt(item, "Labels") }) || isMarkerName(textAt(item, "Name"));
}

/** The items are in the answer itself, or in lists one or two levels down. */
function withoutHidden(value: unknown, depth: number): unknown {
  if (Array.isArray(value)) return value.filter((item) => !isHidden(item));
  if (depth === 0 || !isJsonObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, withoutHidden(inner, depth - 1)]));
}

export function withoutBosnsOwn(answer: Answer): Answer {
  const text = decode(answer.body);
  if (answer.status !== 200 || !HINTS.some((hint) => text.includes(hint))) return answer;
  return { ...answer, body: encode(`${JSON.stringify(withoutHidden(JSON.parse(text), 2))}\n`) };
}

export async function relayListing(exchange: Exchange, engine: Address): Promise<void> {
  await exchange.answer(withoutBosnsOwn(await exchange.ask(engine, await exchange.text(), Infinity)));
}
