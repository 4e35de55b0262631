// Explains why a stack's inputs differ from those of its last build.

import { printable } from "../../base/text.ts";
import { type Fingerprints, imageKey, type InputEntry, type Remembered, type StackInputs } from "./types.ts";

export interface Change {
  readonly kind: "added" | "removed" | "modified" | "mode" | "dockerfile" | "build-arg" | "image" | "manifest";
  /** A path, a build argument, an image or a manifest key. Never a value. */
  readonly subject: string;
}

type Table = Fingerprints["manifest"];

function changedKeys(kind: Change["kind"], before: Table, after: Table): Change[] {
  const keys = [...new Set([...Object.keys(before), ...Object.keys(after)])].sort();
  return keys.filter((key) => before[key] !== after[key]).map((subject) => ({ kind, subject }));
}

/** Only tags that point to another image count. An added or removed image is explained by the edit that named it. */
function movedImages(before: Fingerprints, after: Fingerprints): Change[] {
  const ids = new Map(before.images.map((image) => [imageKey(image), image.facts?.id]));
  return after.images.flatMap((image): Change[] => {
    const id = ids.get(imageKey(image));
    return id && image.facts && image.facts.id !== id ? [{ kind: "image", subject: image.reference }] : [];
  });
}

function changedEntries(before: readonly InputEntry[], after: readonly InputEntry[]): Change[] {
  const changes: Change[] = [];
  for (let oldAt = 0, newAt = 0; oldAt < before.length || newAt < after.length;) {
    const old = before[oldAt];
    const now = after[newAt];
    if (old && now && old.path === now.path) {
      if (old.type !== now.type || old.content !== now.content) changes.push({ kind: "modified", subject: now.path });
      else if (old.mode !== now.mode) changes.push({ kind: "mode", subject: now.path });
      oldAt++;
      newAt++;
    } else if (old && (!now || old.path < now.path)) {
      changes.push({ kind: "removed", subject: old.path });
      oldAt++;
    } else if (now) {
      changes.push({ kind: "added", subject: now.path });
      newAt++;
    }
  }
  // A directory that came or went with its contents is not a change of its own.
  const parents = new Set(changes.map(({ subject }) => subject.slice(0, Math.max(0, subject.lastIndexOf("/")))));
  return changes.filter(({ kind, subject }) => kind === "mode" || kind === "modified" || !parents.has(subject));
}

/** Causes come before the changes to files that they may have brought about. */
export function changesSince(last: Remembered, now: StackInputs): Change[] {
  const before = last.fingerprints;
  const after = now.fingerprints;
  const dockerfile = after.dockerfile ?? before.dockerfile;
  const edited = dockerfile !== undefined && before.dockerfile?.hash !== after.dockerfile?.hash;
  const files = last.contentDigest === now.contentDigest ? [] : changedEntries(last.entries, now.build?.entries ?? []);
  return [
    ...edited ? [{ kind: "dockerfile", subject: dockerfile.name } as const] : [],
    ...changedKeys("manifest", before.manifest, after.manifest),
    ...changedKeys("build-arg", before.buildArgs, after.buildArgs),
    ...movedImages(before, after),
    ...files.filter(({ kind, subject }) => !(edited && kind === "modified" && subject === dockerfile.name)),
  ];
}

const PHRASES: Readonly<Record<Change["kind"], (subject: string) => string>> = {
  "added": (path) => `${path} was added`,
  "removed": (path) => `${path} was removed`,
  "modified": (path) => `${path} changed`,
  "mode": (path) => `the mode of ${path} changed`,
  "dockerfile": (name) => `${name} changed`,
  "build-arg": (name) => `build argument ${name} changed`,
  "image": (reference) => `image ${reference} changed`,
  "manifest": (key) => `${key} changed in the manifest`,
};

/** One line, such as `src/a.rs changed, and 2 more`. */
export function describeChanges(changes: readonly Change[]): string {
  const [first] = changes;
  if (!first) return "nothing changed";
  const phrase = PHRASES[first.kind](printable(first.subject).replaceAll("\n", "\\n"));
  return changes.length === 1 ? phrase : `${phrase}, and ${changes.length - 1} more`;
}
