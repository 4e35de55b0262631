// A thin, validating wrapper over SQLite.
import { DatabaseSync, type SQLInputValue, type StatementSync } from "node:sqlite";
import * as v from "valibot";
import { BosnError, messageOf } from "../../base/errors.ts";

export type Parameters = Readonly<Record<string, SQLInputValue>>;

/** SQLite with cached statements, checked rows and coded errors. */
export class Database implements Disposable {
  readonly #path: string;
  readonly #sqlite: DatabaseSync;
  readonly #statements = new Map<string, StatementSync>();
  readonly #makeRoom: () => boolean;
  #inTransaction = false;

  /** `makeRoom` is called when the disk is full, and says whether trying again may help. */
  constructor(path: string, readOnly: boolean, makeRoom: () => boolean = () => false) {
    this.#path = path;
    this.#makeRoom = makeRoom;
    this.#sqlite = this.#guarded(() => new DatabaseSync(path, { readOnly, timeout: 2000 }));
  }

  script(sql: string): void {
    this.#guarded(() => this.#sqlite.exec(sql));
  }

  /** Returns how many rows changed. */
  run(sql: string, parameters: Parameters = {}): number {
    return this.#guarded(() => Number(this.#prepared(sql).run(parameters).changes));
  }

  all<T>(row: v.GenericSchema<unknown, T>, sql: string, parameters: Parameters = {}): T[] {
    return this.#guarded(() => this.#prepared(sql).all(parameters).map((found) => v.parse(row, found)));
  }

  /** `work` must not call the engine or wait, and may be run twice. */
  transaction<T>(work: () => T): T {
    if (this.#inTransaction) return work();
    return this.#guarded(() => {
      this.#sqlite.exec("BEGIN");
      this.#inTransaction = true;
      try {
        const result = work();
        this.#sqlite.exec("COMMIT");
        return result;
      } finally {
        this.#inTransaction = false;
        if (this.#sqlite.isTransaction) this.#sqlite.exec("ROLLBACK");
      }
    });
  }

  /** Runs `work`, and undoes all that it wrote. */
  dryRun<T>(work: () => T): T {
    return this.transaction(() => {
      this.#sqlite.exec("SAVEPOINT dry_run");
      const result = work();
      this.#sqlite.exec("ROLLBACK TO dry_run");
      return result;
    });
  }

  [Symbol.dispose](): void {
    this.#sqlite.close();
  }

  #prepared(sql: string): StatementSync {
    return this.#statements.getOrInsertComputed(sql, () => this.#sqlite.prepare(sql));
  }

  #guarded<T>(operation: () => T): T {
    try {
      return operation();
    } catch (thrown) {
      const error = this.#explained(thrown);
      const full = error instanceof BosnError && error.code === "state.unwritable";
      if (full && !this.#inTransaction && this.#makeRoom()) return this.#guarded(operation);
      throw error;
    }
  }

  #explained(error: unknown): unknown {
    const fromSqlite = error instanceof Error && "code" in error && error.code === "ERR_SQLITE_ERROR";
    if (!fromSqlite && !v.isValiError(error)) return error;
    const message = messageOf(error);
    if (/unable to open database file|readonly database/.test(message)) {
      return new BosnError(
        "state.unwritable",
        `Cannot use ${this.#path}: this user lacks permission to write it or its directory, or the disk is read-only.`,
        "Check them with `ls -ld`, and restore the permission with `chmod` or `chown`. The database is not damaged.",
      );
    }
    if (/disk is full|disk I\/O error/.test(message)) {
      return new BosnError(
        "state.unwritable",
        `Cannot write ${this.#path}: ${message}.`,
        "Free some space on that disk, and check its permissions.",
      );
    }
    return new BosnError(
      "registry.unreadable",
      `Cannot use the registry ${this.#path}: ${message}.`,
      "Run `bosn doctor`, which prints the steps to recover it.",
      error,
    );
  }
}
