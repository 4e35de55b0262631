// Keeps the policy's `metrics_file` up to date, for node_exporter's textfile collector.
import { dirname, join } from "node:path";
import { type Clock, MINUTE } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import { replaceFile } from "../base/platform/files.ts";
import { homeDirectory, type Host } from "../base/platform/host.ts";
import { load } from "../base/platform/load.ts";
import type { StatePaths } from "../base/platform/state_paths.ts";
import type { LivePolicy } from "../config/policy/live_policy.ts";
import { describeAddress } from "../base/platform/socket.ts";
import { BOUND_ENGINE, type Registry } from "../store/registry/registry.ts";
import type { Log } from "./log.ts";

/** Passes can follow each other within seconds, and each writing lists the engine. */
const SHORTEST_INTERVAL_MS = MINUTE / 2;

export interface MetricsParts {
  readonly paths: StatePaths;
  readonly host: Host;
  readonly registry: Registry;
  readonly policy: LivePolicy;
  readonly clock: Clock;
  readonly log: Log;
}

export class MetricsFile {
  #writtenAt = -Infinity;

  constructor(private readonly parts: MetricsParts) {}

  /** Call after each pass, whether or not it succeeded. Never throws. */
  async write(): Promise<void> {
    const { paths, host, registry, policy, clock, log } = this.parts;
    const values = policy.current();
    const stated = values.metrics_file;
    if (stated === "" || Math.abs(clock.now() - this.#writtenAt) < SHORTEST_INTERVAL_MS) return;
    this.#writtenAt = clock.now();
    try {
      const { readMetrics } = await load<typeof import("./views/metrics.ts")>("daemon/views/metrics.ts");
      const address = registry.get(BOUND_ENGINE)?.address;
      const env = address?.transport === "unix" ? { ...host.env, DOCKER_HOST: describeAddress(address) } : host.env;
      const text = await readMetrics({ paths, host: { ...host, env } }, values, true);
      const path = stated.startsWith("~") ? join(homeDirectory(host), stated.slice(1)) : stated;
      Deno.mkdirSync(dirname(path), { recursive: true });
      replaceFile(path, `${text}\n`, 0o644);
    } catch (error) {
      log(`writing ${stated}: ${messageOf(error)}`);
    }
  }
}
