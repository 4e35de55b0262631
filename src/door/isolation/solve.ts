// Changes the tags in a BuildKit Solve request to those of the worktree.
import { concat } from "../../base/byte_stream.ts";
import { KIB } from "../../base/units.ts";
import { edited, Fields, framed, message } from "../../engine/buildkit/wire.ts";
import { fullName } from "../../engine/pull/reference.ts";
import { dataFrames, type Frame } from "../buildkit/grpc_frames.ts";

/** The client stops sending at 64 KiB that the engine has not acknowledged. A Solve from buildx has a few hundred bytes. */
const LONGEST_HELD_BYTES = 48 * KIB;

/** Older clients give the exporter's attributes in field 4, and newer ones in field 2 of field 13. */
export function withTags(solve: Uint8Array, rename: (tag: string) => string): Uint8Array {
  const renamed = (holder: Uint8Array, field: number): Uint8Array => {
    const pushes = new Fields(holder).messages(field).some((one) => one.text(1) === "push" && one.text(2) !== "false");
    return pushes ? holder : edited(holder, field, (entry) => {
      const attribute = new Fields(entry);
      return attribute.text(1) === "name"
        ? message({ 1: "name", 2: attribute.text(2).split(",").map(rename).join(",") })
        : entry;
    });
  };
  return edited(renamed(solve, 4), 13, (exporter) => renamed(exporter, 2));
}

/** Field numbers and values of BuildKit's source policy, with which a client can redirect the images that a build reads. */
const SOURCE_POLICY = 12;
const CONVERT = 2;
/** A tag has no `*`, so this matches exactly. With the match type for that, BuildKit would convert a name to itself. */
const WILDCARD = 0;

/** Makes `FROM`, `COPY --from` and `RUN --mount` read each moved image in place of the original. */
export function withSources(solve: Uint8Array, moves: readonly { original: string; moved: string }[]): Uint8Array {
  if (moves.length === 0) return solve;
  const source = (tag: string): string => `docker-image://${fullName(tag)}`;
  const rules = moves.map(({ original, moved }) =>
    message({ 1: CONVERT, 2: message({ 1: source(original), 2: WILDCARD }), 3: message({ 1: source(moved) }) })
  );
  // Protobuf merges a repeated message with the client's own policy, if there is one.
  return concat([solve, message({ [SOURCE_POLICY]: message({ 1: 1, 2: rules }) })]);
}

/** Holds the frames of one request until it is whole. */
export class HeldRequest {
  #frames: Frame[] | undefined = [];

  /** Returns what to send in the frame's place. `request` is given with the frame that completes it. */
  pass(frame: Frame, request: Uint8Array | undefined): Uint8Array {
    if (!this.#frames) return frame.bytes;
    const held = concat((this.#frames = [...this.#frames, frame]).map(({ bytes }) => bytes));
    if (!request && !frame.ends && held.length < LONGEST_HELD_BYTES) return new Uint8Array();
    this.#frames = undefined;
    return request ? dataFrames(frame.stream, framed(request), frame.ends ?? false) : held;
  }
}
