import type { Call } from "../call.ts";
import { execute } from "../execute.ts";

export function main(call: Call): Promise<number> {
  return execute(call, () => ({ argv: ["sh"] }));
}
