import { SMALL_HEAP } from "../../src/base/platform/self.ts";

export const COMPILE_FLAGS = [
  "compile",
  "--allow-all",
  "--frozen",
  // `deno task check` covers types.
  "--no-check",
  // Verbs are loaded by computed path.
  "--include=src",
  "--exclude-unused-npm",
  // That cache is a file of a fixed name in the shared temporary directory, and bosn holds the engine's socket.
  "--no-code-cache",
  SMALL_HEAP,
];
