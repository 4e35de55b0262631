// What bosn has seen of a resource. model/cache_or_data.ts decides from this whether the resource is a cache.
// A missing field means "not seen", which never counts towards deleting.
import * as v from "valibot";

const flag = v.optional(v.boolean());
const text = v.optional(v.string());
const texts = v.optional(v.array(v.string()));
const number = v.optional(v.number());

/** A change to one of these fields voids any plan that was made before the change. */
const DECIDING = {
  /** Made under `wrap --done` or `door_data = "cache"`, and used in no other way since. */
  disposable: flag,
  /** Format 2 or earlier called the resource a cache. That counts only while `door_data` is `cache`. */
  labelledCache: flag,
  /** Used after its worktree was deleted, or by an unknown user, or restored. That deletion does not send it to the trash. */
  outlived: flag,

  /** A stack's volume whose pin was ended by `done` or `reset`, or that came back from the trash. */
  wasPinned: flag,
  /** Every path at which a container has had the volume mounted. bosn's helper containers do not count. */
  mountedAt: texts,
  /** The volume's root has a file by which a tool marks its cache directory. */
  markedAsCache: flag,
  /** The volume's key in its Compose file. */
  composeKey: text,
  /** The Compose file gives the volume one name for all checkouts. */
  fixedName: flag,
  /** The workspaces whose `[compose] caches` listed the volume when their manifests were last read. */
  declaredCacheBy: texts,
  /** The `source` of a dev container's volume, with nothing in it that changes when the folder moves. */
  devContainerSource: text,
  /** Compose has given the service of this anonymous volume a new volume in its place. */
  replaced: flag,

  /** The container belongs to a linked worktree's own Compose project. */
  worktreeProject: flag,
  /** The container has a restart policy. Absent until the container has been inspected. */
  restarts: flag,
  /** How far an unnamed container with no terminal has come towards being a one-shot. */
  oneShot: v.optional(v.picklist(["created", "attached", "started"])),
  /** When the engine says that the one-shot started. Any other time shows a second start. */
  firstStartedAt: text,

  /** Where the image was built through the door. One build outside a linked worktree makes it `elsewhere` for good. */
  builtIn: v.optional(v.picklist(["worktree", "elsewhere"])),
  /** `step`: an inner step of the classic builder. `compose`: Compose chose the tag. `user`: any other result. */
  builtAs: v.optional(v.picklist(["step", "compose", "user"])),
  /** The image's tags that later builds through the door have taken. */
  tagsLostToBuilds: texts,
  /** Until this time the trash has a container that cannot start without the image. */
  neededByTrashUntil: number,
  /** `docker tag` has named the image. */
  retagged: flag,
  /** When the registry of a pulled image last failed to confirm that it still serves the image. */
  unservedAt: number,
};

const BOOKKEEPING = {
  /** The id of the workspace that made a machine-wide volume. */
  madeIn: text,
  /** The main checkout owns it for its fixed name, and has not used it yet. */
  heldForMain: flag,
  /** For an anonymous volume, the Compose service that had it, as `service/number`. */
  service: text,
  /** The row's revision when the volume's root was last searched for a cache mark. */
  markReadAt: number,
  /** Until this time the engine is carrying out a stop that bosn asked for. */
  stoppingUntil: number,
  logBytes: number,
  /** About when a client last ran, attached to or copied something in the container. */
  enteredAt: number,
  /** Why the resource did not fit in the trash, and when a pass may try again. */
  unfit: v.optional(v.object({ cause: v.string(), until: v.number() })),
};

export const EVIDENCE = v.object({ ...DECIDING, ...BOOKKEEPING });
export type Evidence = Readonly<v.InferOutput<typeof EVIDENCE>>;

export function voidsPlans(field: string): boolean {
  return field in DECIDING;
}
