// What the user of one checkout expects of its volumes. It sees their contents and the user's commands, and no more.
import assert from "node:assert/strict";

export const ROLES = ["rows", "index"] as const;
export type Role = typeof ROLES[number];
/** A volume that is missing or empty has the empty string. */
export type Contents = Readonly<Partial<Record<Role, string>>>;

interface Possibility {
  readonly contents: Contents;
  /** The present command's change, if that has happened. */
  readonly change?: Contents;
}

export class DataOracle {
  /** Each content that was removed or overwritten other than by the project's own writes. */
  readonly owed = new Map<string, { readonly role: Role; readonly since: number }>();
  /** All that the volumes have held together since the present command began. */
  instants: Contents[] = [];
  #possible: Possibility[];
  #allowed: readonly Contents[] = [];
  #last: Contents;

  constructor(readonly name: string, readonly read: () => Contents) {
    this.#last = read();
    this.#possible = [{ contents: this.#last }];
  }

  /** The next command may make one of these changes, whole and at one instant. */
  allow(changes: readonly Contents[]) {
    this.#allowed = changes;
    this.instants = [this.read()];
  }

  /** Call it after each step. */
  watch(now: number) {
    const contents = this.read();
    for (const role of ROLES) {
      const before = this.#last[role];
      if (before && before !== contents[role]) this.owed.set(before, { role, since: now });
    }
    this.#last = contents;
  }

  /** A running service reads its volumes, and then `write` gives them the new contents. */
  overwrite(written: Contents, write: () => void) {
    const roles = ROLES.filter((role) => role in written);
    this.#see(roles, "a service ran on");
    for (const role of roles) this.owed.delete(this.#last[role]!);
    write();
    this.#possible = this.#possible.map((one) => ({ ...one, contents: { ...one.contents, ...written } }));
    this.instants.push(this.#last = this.read());
  }

  /** Call it at rest. `promised` is the changes of which the user was told that one has been made. */
  conclude(promised?: readonly Contents[]) {
    this.#see(ROLES, "at rest the volumes hold");
    const isKept = !promised || this.#possible.some(({ change }) => change && promised.includes(change));
    assert.ok(isKept, `${this.name} holds ${JSON.stringify(this.read())}, and not ${JSON.stringify(promised)}`);
    this.#possible = [{ contents: this.read() }];
    this.#allowed = [];
  }

  #see(roles: readonly Role[], what: string) {
    const seen = this.read();
    const changed = this.#possible.filter(({ change }) => !change).flatMap(({ contents }) =>
      this.#allowed.map((change) => ({ contents: { ...contents, ...change }, change }))
    );
    const all = [...this.#possible, ...changed];
    this.#possible = all.filter(({ contents }) => roles.every((role) => contents[role] === seen[role]));
    if (this.#possible.length > 0) return;
    const expected = all.map(({ contents }) => JSON.stringify(contents)).join(" or ");
    assert.fail(`in ${this.name}, ${what} ${JSON.stringify(seen)}, and not ${expected}`);
  }
}
