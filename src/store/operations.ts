// The journal of changes to volumes that take several steps. Each is written down before its first step, so that
// trash/settle.ts can finish or undo it after a crash of the daemon or the engine.
import { join } from "node:path";
import * as v from "valibot";
import { attempt } from "../base/errors.ts";
import { randomHex } from "../base/text.ts";
import { replaceFileDurably } from "../base/platform/durable_files.ts";
import { ifExists, namesIn } from "../base/platform/files.ts";

const OPERATION = v.variant("kind", [
  /** The files of these volumes are moved into the vaults of their entries, and the volumes are then removed. */
  v.object({
    kind: v.literal("removal"),
    parts: v.array(v.object({ volume: v.string(), entry: v.string() })),
    /** Set while the engine may be carrying out the removal. */
    sentAt: v.optional(v.number()),
  }),
  /** A new volume gets its files. */
  v.object({
    kind: v.literal("fill"),
    volume: v.string(),
    startedAt: v.number(),
    /** The directory that the work was asked from. */
    from: v.string(),
    /** The id of the vault whose files are moved in. Left out, they are written one by one. */
    source: v.optional(v.string()),
    /** The volume has all its files, and waits only for other volumes that were copied together with it. */
    isWhole: v.optional(v.boolean()),
    /** The entry that is spent once the volume is whole. */
    entry: v.optional(v.string()),
  }),
  /** The files of these volumes go to the trash as `entry`, and those of the vault `source` take their place. */
  v.object({
    kind: v.literal("replacement"),
    parts: v.array(v.object({ volume: v.string(), source: v.string(), entry: v.string() })),
    /** The containers that ran, in the order in which they are started again. */
    services: v.array(v.string()),
    /** Those of `services` that their user had paused. */
    paused: v.optional(v.array(v.string())),
    phase: v.picklist(["stopping", "moving", "copying", "starting"]),
  }),
]);

export type Operation = v.InferOutput<typeof OPERATION>;
export type OperationOf<Kind extends Operation["kind"]> = Extract<Operation, { kind: Kind }>;

/** The right to work on an operation. Disposing of it before `end` leaves the operation abandoned. */
export interface OpenOperation<O extends Operation = Operation> extends Disposable {
  readonly value: O;
  update(changes: Partial<O>): void;
  end(): void;
}

export function volumesOf(operation: Operation): string[] {
  return operation.kind === "fill" ? [operation.volume] : operation.parts.map(({ volume }) => volume);
}

export function hasOperations(directory: string): boolean {
  return namesIn(directory).some((name) => name.endsWith(".json"));
}

export class Operations {
  readonly #all = new Map<string, Operation>();
  readonly #open = new Set<string>();

  constructor(private readonly directory: string, private readonly restartIfKilled: () => Disposable) {
    for (const name of namesIn(directory).filter((one) => one.endsWith(".json"))) {
      const read = attempt(() => v.parse(OPERATION, JSON.parse(Deno.readTextFileSync(join(directory, name)))));
      if (read) this.#all.set(name, read);
    }
  }

  get isBusy(): boolean {
    return this.#open.size > 0;
  }

  begin<O extends Operation>(operation: O): OpenOperation<O> {
    const name = `${randomHex(8)}.json`;
    Deno.mkdirSync(this.directory, { recursive: true, mode: 0o700 });
    this.#write(name, operation);
    return this.#take(name, operation, this.restartIfKilled());
  }

  /** Lists the operations that nobody is working on. `take` gives undefined if someone has taken the operation since. */
  abandoned(): { readonly value: Operation; take(): OpenOperation | undefined }[] {
    return [...this.#all].filter(([name]) => !this.#open.has(name)).map(([name, value]) => ({
      value,
      take: () => {
        const latest = this.#all.get(name);
        return latest && !this.#open.has(name) ? this.#take(name, latest) : undefined;
      },
    }));
  }

  /** Whether an unfinished operation needs the entry or vault with that id. */
  needs(id: string): boolean {
    const parts = this.#all.values().flatMap<object>((one) => one.kind === "fill" ? [one] : one.parts);
    return parts.some((part) => ("entry" in part && part.entry === id) || ("source" in part && part.source === id));
  }

  #write(name: string, operation: Operation): void {
    replaceFileDurably(join(this.directory, name), JSON.stringify(operation));
    this.#all.set(name, operation);
  }

  #take<O extends Operation>(name: string, first: O, restarter?: Disposable): OpenOperation<O> {
    let value = first;
    this.#open.add(name);
    return {
      get value(): O {
        return value;
      },
      update: (changes) => this.#write(name, value = { ...value, ...changes }),
      end: () => {
        ifExists(() => Deno.removeSync(join(this.directory, name)));
        this.#all.delete(name);
      },
      [Symbol.dispose]: () => {
        this.#open.delete(name);
        restarter?.[Symbol.dispose]();
      },
    };
  }
}
