// What each purpose of resource is like. The plan reads these traits, so a new purpose needs a row here and no new rule.

export const OBJECT_KINDS = ["container", "volume", "image", "network"] as const;
export type ObjectKind = typeof OBJECT_KINDS[number];

/** Which rule ends a cache that nothing protects. */
export type Expiry =
  /** `warm_volume_ttl` after its last use. */
  | "when-idle"
  /** The same, but not while its stack or its tag still means it. */
  | "when-replaced"
  /** It is stopped after `container_idle_stop`, and removed after `container_remove`. */
  | "as-sandbox"
  /** `container_remove` after its last use, or as soon as its workspace is gone. */
  | "as-service"
  /** `pulled_image_ttl` after its last use, whatever became of the workspaces that used it. */
  | "as-pull"
  /** As soon as nothing holds it. */
  | "when-orphaned"
  /** Someone else made it. It lasts as long as bosn's own of its kind, counted from when bosn first saw it. */
  | "as-others"
  /** As soon as nothing protects it, since it can serve no later request. */
  | "at-once";

export interface Traits {
  readonly expiry: Expiry;
  /** Docker's clients use it between their calls too, when no lease holds it. */
  readonly isUsedWithoutLease?: true;
  /** An empty volume whose labels store a later fact about another resource, since labels cannot change. */
  readonly isMarker?: true;
  /** It stays for as long as the data that it stands for. */
  readonly standsForData?: true;
  /** A client's prune may take it, if it is a cache. */
  readonly isPrunable?: true;
  /** It runs the user's own program, so running protects it. */
  readonly runsUsersProgram?: true;
  /** Nobody can come back to it by name once its container has gone. */
  readonly isAnonymous?: true;
  /** A branch that needs it may be checked out again, so being superseded only shortens its clock. */
  readonly mayBeWantedAgain?: true;
  /** Only the newest `packs_keep_last` are kept. */
  readonly isCounted?: true;
  /** Build cache that no later build can use. */
  readonly isSpent?: true;
  /** Build cache of an unfinished build. */
  readonly isAttempt?: true;
  /** Build cache that someone else may have made. */
  readonly isOthers?: true;
}

const CLIENTS = { isUsedWithoutLease: true, isPrunable: true } as const;

const PURPOSES = {
  /** The container in which a stack's commands run. */
  "sandbox": { kind: "container", expiry: "as-sandbox", isPrunable: true },
  /** Exists only while a pack or a copy is made in it. */
  "scratch": { kind: "container", expiry: "when-orphaned" },
  /** A container of a Docker client, such as a Compose service. */
  "service": { kind: "container", expiry: "as-service", runsUsersProgram: true, ...CLIENTS },
  /** Declared by a stack. */
  "volume": { kind: "volume", expiry: "when-idle", isPrunable: true, mayBeWantedAgain: true },
  /** Made for a `VOLUME` line of a sandbox's image. */
  "anonymous": { kind: "volume", expiry: "when-orphaned", isAnonymous: true },
  /** A service's named volume, which may be a database. */
  "data": { kind: "volume", expiry: "when-idle", ...CLIENTS },
  /** A service's anonymous volume. */
  "unnamed-data": { kind: "volume", expiry: "when-idle", isAnonymous: true, ...CLIENTS },
  /** The cache of a buildx builder that runs in a container of its own. */
  "builder-state": { kind: "volume", expiry: "when-idle", ...CLIENTS },
  /** The marker of a pin. */
  "pin": { kind: "volume", expiry: "at-once", isMarker: true },
  /** The marker by which a workspace keeps other resources as data. */
  "keep": { kind: "volume", expiry: "when-idle", isMarker: true, standsForData: true },
  /** A stack's image. */
  "built": { kind: "image", expiry: "when-replaced", isPrunable: true },
  /** An image that a user built under tags of their own. */
  "image": { kind: "image", expiry: "when-replaced", ...CLIENTS },
  "pulled": { kind: "image", expiry: "as-pull" },
  /** An image after `image_setup`. */
  "pack": { kind: "image", expiry: "when-idle", isCounted: true },
  /** An image of a sandbox as it was: a named pack, or the start of a fork. */
  "snapshot": { kind: "image", expiry: "when-orphaned" },
  "network": { kind: "network", expiry: "as-service", ...CLIENTS },
} as const satisfies Record<string, Traits & { readonly kind: ObjectKind }>;

/** Groups of build cache are planned like resources, though they have no rows. So is all that `manage = "engine"` adds. */
const ROWLESS_PURPOSES = {
  "others-object": { expiry: "as-others" },
  "spent-cache": { expiry: "at-once", isSpent: true },
  "attempt-cache": { expiry: "when-idle", isAttempt: true, isPrunable: true },
  "mount-cache": { expiry: "when-idle" },
  "others-cache": { expiry: "when-idle", isOthers: true },
} as const satisfies Record<string, Traits>;

export type Purpose = keyof typeof PURPOSES;
export type RowlessPurpose = keyof typeof ROWLESS_PURPOSES;
export const ALL_PURPOSES = Object.keys(PURPOSES) as Purpose[];

const TRAITS: Readonly<Record<Purpose | RowlessPurpose, Traits>> = { ...PURPOSES, ...ROWLESS_PURPOSES };

export function traitsOf({ purpose }: { readonly purpose: Purpose | RowlessPurpose }): Traits {
  return TRAITS[purpose];
}

export function kindOf(purpose: Purpose): ObjectKind {
  return PURPOSES[purpose].kind;
}
