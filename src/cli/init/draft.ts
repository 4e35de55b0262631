// A stack that `init` is drafting. Whatever a manifest would refuse becomes an omission, not an error.
import { posix, relative, sep } from "node:path";
import * as v from "valibot";
import { hasMountOptions, STACK_ENTRIES } from "../../config/manifest/manifest_schema.ts";
import type { Volume } from "../../config/manifest/stack.ts";
import { HEARTBEAT_DESTINATION, isWithin } from "../../config/manifest/written_stack.ts";

export type Value = string | boolean | readonly string[] | { readonly [key: string]: Value | undefined };

export interface Entry {
  /** The parts of a dotted key. */
  readonly key: readonly string[];
  readonly value: Value;
  readonly comment?: string;
}

export interface VolumeKeys {
  readonly scope: Volume["scope"];
  readonly destination?: string;
  readonly pinned?: true;
}

const RESERVED_ROOTS: readonly string[] = ["/bosn", HEARTBEAT_DESTINATION];

/** The nearest legal name of a stack, volume or mount that is not taken. */
export function freeName(wanted: string, isTaken: (name: string) => boolean): string {
  const base = wanted.replace(/[^\w.-]+/g, "-").replace(/^[.-]+|-+$/g, "").slice(0, 56) || "data";
  let name = base;
  for (let suffix = 2; isTaken(name); suffix++) name = `${base}-${suffix}`;
  return name;
}

/** How a manifest in `directory` spells a host path. */
export function spelledFrom(directory: string, path: string): string {
  const subpath = relative(directory, path).replaceAll(sep, "/") || ".";
  // A path that shares only the root with the project is a system path, which does not move with it.
  const top = (one: string): string | undefined => one.split(sep)[1];
  return top(directory) === top(path) ? subpath : path;
}

export class StackDraft {
  readonly entries: Entry[] = [];
  /** What could not be carried, and what to do about it. */
  readonly omissions: string[] = [];
  readonly #destinations = new Set<string>();

  constructor(readonly name: string) {}

  has(...key: readonly string[]): boolean {
    return this.entries.some((entry) => key.every((part, index) => entry.key[index] === part));
  }

  set(key: readonly string[], value: Value, comment?: string): void {
    if (Array.isArray(value) && value.length === 0) return;
    if (!this.has(...key)) this.entries.push({ key, value, comment });
  }

  setIfValid(key: "user" | "platform" | "workdir" | "target", value: string): void {
    if (v.is(STACK_ENTRIES[key], value)) this.set([key], value);
    else this.omit(`${key}: bosn does not accept its value`);
  }

  omit(what: string): void {
    if (!this.omissions.includes(what)) this.omissions.push(what);
  }

  isFree(destination: string): boolean {
    const path = posix.resolve("/", destination);
    return destination.startsWith("/") && path !== "/" && !hasMountOptions(path) && !this.#destinations.has(path) &&
      !RESERVED_ROOTS.some((root) => isWithin(path, root));
  }

  claim(destination: string): boolean {
    const free = this.isFree(destination);
    if (free) this.#destinations.add(posix.resolve(destination));
    else this.omit(`the mount at ${destination}: that path is relative, reserved, taken or has a colon`);
    return free;
  }

  /** Returns the volume's name, unless its destination cannot be had. */
  addVolume(wanted: string, keys: VolumeKeys, comment?: string): string | undefined {
    if (keys.destination !== undefined && !this.claim(keys.destination)) return undefined;
    const name = freeName(wanted, (one) => this.has("volumes", one));
    this.set(["volumes", name], { ...keys }, comment);
    return name;
  }

  addMount(source: string, destination: string, readonly: boolean): boolean {
    if (!this.claim(destination)) return false;
    const name = freeName(source === "." ? "repo" : posix.basename(destination), (one) => this.has("mounts", one));
    this.set(["mounts", name], { source, destination, readonly: readonly || undefined });
    return true;
  }
}
