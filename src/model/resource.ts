// A resource is a container, volume, image or network that bosn manages, however it came to be.
import * as v from "valibot";
import { EVIDENCE } from "./evidence.ts";

const OBJECT_KINDS = ["container", "volume", "image", "network"] as const;
export type ObjectKind = typeof OBJECT_KINDS[number];

/** What a resource is for, which decides when it expires (gc/plan.ts). */
const KIND_BY_PURPOSE = {
  "sandbox": "container",
  /** Exists only while a pack or a copy is made in it. */
  "scratch": "container",
  /** Runs a user's own program, such as a Compose service. */
  "service": "container",
  /** Declared by a stack. */
  "volume": "volume",
  /** Made for a `VOLUME` line of a sandbox's image. */
  "anonymous": "volume",
  /** A service's named volume, which may be a database. */
  "data": "volume",
  /** A service's anonymous volume. */
  "unnamed-data": "volume",
  /** The cache of a buildx builder that runs in a container of its own. */
  "builder-state": "volume",
  /** The marker of a pin. */
  "pin": "volume",
  /** The marker by which a workspace keeps other resources as data. */
  "keep": "volume",
  /** A stack's image. */
  "built": "image",
  /** An image that a user built under tags of their own. */
  "image": "image",
  "pulled": "image",
  /** An image after `image_setup`. */
  "pack": "image",
  /** An image of a sandbox as it was: a named pack, or the start of a fork. */
  "snapshot": "image",
  "network": "network",
} as const satisfies Record<string, ObjectKind>;

export type Purpose = keyof typeof KIND_BY_PURPOSE;

export const RESOURCE = v.object({
  key: v.string(),
  kind: v.picklist(OBJECT_KINDS),
  purpose: v.picklist(Object.keys(KIND_BY_PURPOSE) as Purpose[]),
  /** Only shown to users. No decision reads it. */
  origin: v.picklist(["manifest", "door", "adopted"]),
  evidence: v.pipe(v.string(), v.parseJson(), EVIDENCE),
  /** What must match for an engine object to be this resource. See resources/proof.ts. */
  proof: v.picklist(["name", "nonce", "id", "created"]),
  name: v.string(),
  engineId: v.nullable(v.string()),
  scope: v.picklist(["spec", "stack", "machine"]),
  /** The digest of what it was made from, or the nonce or creation time of its proof. */
  generation: v.string(),
  /** The key of the scope whose sandbox it belongs to. */
  sandbox: v.nullable(v.string()),
  /** All but `live` are written before the engine is asked, so that a crash leaves a trace. `filling`: a copy goes into it. */
  state: v.picklist(["creating", "filling", "live", "removing"]),
  createdAt: v.number(),
  lastUsedAt: v.number(),
  /** It does not expire before this, because it was adopted recently. */
  quietUntil: v.number(),
  /** Rises whenever a lease takes or releases it, which shows that an earlier decision is out of date. */
  revision: v.number(),
  /** As last measured; null if unknown. */
  bytes: v.nullable(v.number()),

  /** How many files a volume has. They are counted only while the disk is short of inodes. */
  files: v.nullable(v.number()),
  /** The revision at which its files were last measured. */
  measuredRevision: v.nullable(v.number()),
  /** Whether something that could write to it was running then. */
  measuredInUse: v.pipe(v.number(), v.transform((flag) => flag === 1)),
  /** How long it took to build, pull or set up; null if unknown. */
  costMs: v.nullable(v.number()),
  /** The tags that we gave an image which has no labels. Any other tag is someone else's claim on it. */
  tags: v.pipe(v.string(), v.parseJson(), v.array(v.string())),
  /** Its Compose project: empty if there is none, and null until its labels have been read. */
  project: v.nullable(v.string()),
  /** The workspace that its labels name, unless the labels call it disposable. */
  keeper: v.nullable(v.string()),
  /** For a pin, when its manifest was first seen without it. */
  unlistedAt: v.nullable(v.number()),
});

export type Resource = Readonly<v.InferOutput<typeof RESOURCE>>;

/** The generation of what a client made and that can take no labels. */
export const UNLABELLED = "unlabelled";

type Traits = Pick<Resource, "key" | "origin" | "evidence" | "proof" | "scope" | "sandbox">;

/** What is known of a resource before it exists. */
export type NewResource = Traits & Pick<Resource, "kind" | "purpose" | "name" | "generation">;

/** Unless `traits` differ, a stack asked for it, and it is known by its name. */
export function newResource(purpose: Purpose, name: string, generation: string, traits?: Partial<Traits>): NewResource {
  const kind = KIND_BY_PURPOSE[purpose];
  const usual = { origin: "manifest", evidence: {}, proof: "name", scope: "stack", sandbox: null } as const;
  return { ...usual, key: resourceKey(kind, name), kind, purpose, name, generation, ...traits };
}

/** `identity` is the name or, for what has no lasting name, the id. */
export function resourceKey(kind: ObjectKind, identity: string): string {
  return `${kind}:${identity}`;
}

/** Labels cannot change, so a later fact about a resource is stored in the labels of an empty volume: a marker. */
export function isMarker({ purpose }: { readonly purpose: string }): boolean {
  return purpose === "pin" || purpose === "keep";
}

/** Whether it is in use between requests too, when no lease holds it. */
export function isUsedWithoutLease({ purpose }: { readonly purpose: string }): boolean {
  return ["service", "data", "unnamed-data", "builder-state", "image", "network"].includes(purpose);
}

/** Whether its filling or its removal has begun and not ended, so that it may lack files. */
export function isIncomplete(resource: Pick<Resource, "state"> | undefined): boolean {
  return resource?.state === "filling" || resource?.state === "removing";
}

/** Whether its size can change, and is found by walking its files. */
export function hasFiles({ kind }: { readonly kind: string }): boolean {
  return kind === "volume" || kind === "container";
}
