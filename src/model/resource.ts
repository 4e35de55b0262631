// A resource is a container, volume, image or network that bosn manages, however it came to be.
import * as v from "valibot";
import { EVIDENCE } from "./evidence.ts";
import { ALL_PURPOSES, kindOf, OBJECT_KINDS, type ObjectKind, type Purpose, traitsOf } from "./traits.ts";

export type { ObjectKind, Purpose };

export const RESOURCE = v.object({
  key: v.string(),
  kind: v.picklist(OBJECT_KINDS),
  purpose: v.picklist(ALL_PURPOSES),
  /** Only shown to users. No decision reads it. */
  origin: v.picklist(["manifest", "door", "adopted"]),
  evidence: v.pipe(v.string(), v.parseJson(), EVIDENCE),
  /** What must match for an engine object to be this resource. See store/proof.ts. */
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
  /** A resource that was adopted recently does not expire before this time. */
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

type Particulars = Pick<Resource, "key" | "origin" | "evidence" | "proof" | "scope" | "sandbox">;

/** What is known of a resource before it exists. */
export type NewResource = Particulars & Pick<Resource, "kind" | "purpose" | "name" | "generation">;

/** Describes a resource that has no row yet. Unless `more` differs, a stack asked for it, and its name proves it. */
export function newResource(
  purpose: Purpose,
  name: string,
  generation: string,
  more?: Partial<Particulars>,
): NewResource {
  const kind = kindOf(purpose);
  const usual = { origin: "manifest", evidence: {}, proof: "name", scope: "stack", sandbox: null } as const;
  return { ...usual, key: resourceKey(kind, name), kind, purpose, name, generation, ...more };
}

/** `identity` is the name or, for what has no lasting name, the id. */
export function resourceKey(kind: ObjectKind, identity: string): string {
  return `${kind}:${identity}`;
}

/** Labels cannot change, so a later fact about a resource is stored in the labels of an empty volume: a marker. */
export function isMarker(resource: Parameters<typeof traitsOf>[0]): boolean {
  return traitsOf(resource).isMarker === true;
}

/** Whether it is in use between requests too, when no lease holds it. */
export function isUsedWithoutLease(resource: Parameters<typeof traitsOf>[0]): boolean {
  return traitsOf(resource).isUsedWithoutLease === true;
}

/** Whether its filling or its removal has begun and not ended, so that it may lack files. */
export function isIncomplete(resource: Pick<Resource, "state"> | undefined): boolean {
  return resource?.state === "filling" || resource?.state === "removing";
}

/** Whether its size can change, and is found by walking its files. */
export function hasFiles({ kind }: { readonly kind: string }): boolean {
  return kind === "volume" || kind === "container";
}
