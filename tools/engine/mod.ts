export type { DevEngine } from "./dev_engine.ts";
export { obtainEngine } from "./obtain_engine.ts";
export { type PrivateEngine, type PrivateEngineOptions, startPrivateEngine } from "./private_engine.ts";
export type { RunOptions, RunResult } from "./run.ts";
