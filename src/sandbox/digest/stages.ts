// Groups instructions into stages.

import { flagValues, type Instruction } from "./dockerfile.ts";
import { MOST_STAGES } from "./limits.ts";
import { refusal } from "./refusal.ts";

export interface Stage {
  readonly index: number;
  /** Lower case, since stage names ignore it. */
  readonly name?: string;
  /** Unexpanded, as is `platform`. */
  readonly base: string;
  readonly platform?: string;
  readonly where: string;
  readonly instructions: Instruction[];
}

export class Stages {
  /** The ARG instructions before the first FROM. */
  readonly globalArgs: Instruction[] = [];
  readonly all: Stage[] = [];

  add(instruction: Instruction): void {
    const current = this.all.at(-1);
    if (instruction.keyword === "FROM") this.all.push(this.#open(instruction));
    else if (current) current.instructions.push(instruction);
    else if (instruction.keyword === "ARG") this.globalArgs.push(instruction);
    else {
      const problem = `${instruction.keyword} comes before the first FROM`;
      throw refusal("dockerfile.invalid", instruction.where, problem, "Move it below a FROM line.");
    }
  }

  named(name: string, before: number = this.all.length): Stage | undefined {
    const wanted = name.toLowerCase();
    return this.all.findLast((stage) => stage.index < before && stage.name === wanted);
  }

  #open(from: Instruction): Stage {
    const { where } = from;
    const [base = "", as, name, ...extra] = from.text.split(/\s+/);
    if (base === "" || extra.length > 0 || (as !== undefined && (as.toUpperCase() !== "AS" || name === undefined))) {
      throw refusal("dockerfile.invalid", where, "FROM is malformed", "Write FROM <image> or FROM <image> AS <name>.");
    }
    if (this.all.length >= MOST_STAGES) {
      throw refusal("dockerfile.invalid", where, `more than ${MOST_STAGES} stages`, "Split the Dockerfile.");
    }
    const [platform] = flagValues(from, "platform");
    return { index: this.all.length, name: name?.toLowerCase(), base, platform, where, instructions: [] };
  }
}
