// Decides which checkout's service a connection reaches. When in doubt, it refuses.
import { isIpv6, type TcpEnd } from "../../base/platform/ip_address.ts";
import { isSamePlace, isSameRepository, type Place } from "../../compose/ports/places.ts";
import type { Route } from "../../compose/ports/routes_label.ts";

/** One route of one container. */
export interface Destination extends Route {
  readonly containerId: string;
  readonly place: Place;
  /** Whether the container runs, and the engine publishes its private port. */
  readonly isUp: boolean;
}

/** Why a caller's checkout cannot be told. */
export type Doubt =
  | "other-user"
  | "deleted-directory"
  | "orphan-worktree"
  | "vm-proxy"
  | "unknown-container"
  | "closed";

/** What is known of a caller, nearest first: the checkouts around its directory, and then around its parents'. */
export type Clue = Place | Doubt;

export interface Circumstances {
  /** The destinations of this port, with the repository that took the port first at the front. */
  readonly destinations: readonly Destination[];
  /** The checkouts that `bosn focus` chose, the latest first. */
  readonly focused: readonly Place[];
  hasLinkedWorktrees(place: Place): boolean;
}

export type Refusal =
  | { readonly reason: Doubt | "ambiguous" }
  /** `focus-down` is for a caller in no checkout. `checkout` is absent for a main checkout that has no container. */
  | { readonly reason: "down" | "focus-down"; readonly checkout?: string };

export type Choice = { readonly reason: "own" | "focus" | "only"; readonly destination: Destination } | Refusal;

/** Whether a clue settles the matter, so that no further clue need be gathered. */
export function isDecisive(clue: Clue, destinations: readonly Destination[]): boolean {
  return typeof clue === "string" || destinations.some(({ place }) => isSameRepository(place, clue));
}

/** Whether every caller reaches the same checkout, so that none need be identified. */
export function hasOneCheckout({ destinations, hasLinkedWorktrees }: Circumstances): boolean {
  const [first] = destinations;
  return first !== undefined && !hasLinkedWorktrees(first.place) &&
    destinations.every(({ place }) => place.isMain && isSamePlace(place, first.place));
}

/** Whether the Compose file publishes the port on the address that the caller dialled. */
function serves({ address }: Route, dialled: TcpEnd): boolean {
  if (address === "0.0.0.0" || address === "::") return isIpv6(address) === isIpv6(dialled.address);
  return address === "" || address === dialled.address;
}

export function choose(clues: readonly Clue[], dialled: TcpEnd, circumstances: Circumstances): Choice {
  const { destinations, focused } = circumstances;
  const reach = (reason: "own" | "focus" | "only", isMeant: (place: Place) => boolean, checkout?: Place): Choice => {
    const meant = destinations.filter(({ place }) => isMeant(place));
    const [destination, ...others] = meant.filter((one) => one.isUp && serves(one, dialled));
    if (!destination) {
      return { reason: reason === "focus" ? "focus-down" : "down", checkout: (checkout ?? meant[0]?.place)?.root.path };
    }
    return others.some((one) => one.containerId !== destination.containerId)
      ? { reason: "ambiguous" }
      : { reason, destination };
  };

  if (hasOneCheckout(circumstances)) return reach("only", () => true);
  const clue = clues.find((one) => isDecisive(one, destinations));
  if (typeof clue === "string") return { reason: clue };
  if (clue) return reach("own", (place) => isSamePlace(place, clue), clue);
  const chosen = focused.find((one) => isDecisive(one, destinations));
  if (chosen) return reach("focus", (place) => isSamePlace(place, chosen), chosen);
  const first = destinations[0]?.place;
  return reach("focus", (place) => place.isMain && first !== undefined && isSameRepository(place, first));
}
