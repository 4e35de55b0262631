// What the user has trusted, for each repository. It is outside the worktree, which a sandbox can write.
import { join } from "node:path";
import * as v from "valibot";
import { attempt, BosnError } from "../../base/errors.ts";
import { sha256 } from "../../base/hash.ts";
import { oneLine } from "../../base/text.ts";
import { replaceFile } from "../../base/platform/files.ts";
import type { StatePaths } from "../../base/platform/state_paths.ts";
import { owningCheckout } from "../../store/scope/git.ts";
import { pathBelow, realPath } from "../../store/scope/workspace.ts";
import type { Grant } from "./grants.ts";

/** Branches differ, so earlier answers are kept too. */
const ANSWERS_KEPT = 1000;
const GRANTS_SHOWN = 5;

function hashOf({ text, files = {} }: Grant): string {
  return sha256(JSON.stringify([text, files]));
}

export class TrustRecord {
  readonly #path: string;

  constructor(private readonly paths: StatePaths, workspace: string) {
    const repository = realPath(owningCheckout(workspace)?.commonDir ?? workspace);
    this.#path = join(paths.trust, `${sha256(repository).slice(0, 24)}.json`);
  }

  missing(grants: readonly Grant[]): Grant[] {
    const trusted = this.#read();
    return grants.filter((grant) => !trusted.includes(hashOf(grant)));
  }

  add(grants: readonly Grant[]): void {
    Deno.mkdirSync(this.paths.trust, { recursive: true, mode: 0o700 });
    replaceFile(
      this.#path,
      JSON.stringify([...new Set([...grants.map(hashOf), ...this.#read()])].slice(0, ANSWERS_KEPT)),
    );
  }

  clear(): void {
    attempt(() => Deno.removeSync(this.#path));
  }

  /** A mount through which a container could write the record, if there is one. The record is then void. */
  voidIfExposed(mounts: readonly { readonly path: string; readonly readonly: boolean }[]): string | undefined {
    const directory = realPath(this.paths.trust);
    const exposing = mounts.filter(({ readonly }) => !readonly).map(({ path }) => realPath(path))
      .find((path) => pathBelow(path, directory) !== undefined || pathBelow(directory, path) !== undefined);
    if (exposing) this.clear();
    return exposing;
  }

  require(grants: readonly Grant[]): void {
    const missing = grants.length > 0 ? this.missing(grants) : [];
    if (missing.length === 0) return;
    const lines = missing.slice(0, GRANTS_SHOWN).map(({ text }) => `\n  ${oneLine(text)}`).join("");
    throw new BosnError(
      "trust.required",
      `This project asks for what you have not trusted, or what has changed since:${lines}${
        missing.length > GRANTS_SHOWN ? "\n  and more" : ""
      }`,
      "Have the user review it with `bosn trust`.",
    );
  }

  #read(): string[] {
    return attempt(() => v.parse(v.array(v.string()), JSON.parse(Deno.readTextFileSync(this.#path)))) ?? [];
  }
}

export function exposedRecord(mount: string): BosnError {
  return new BosnError(
    "trust.required",
    `The mount of ${mount} lets a container write the record of what you trust, so that record is void.`,
    "Mount less than that, or make the mount read-only. Then run `bosn trust`.",
  );
}
