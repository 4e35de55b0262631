// The daemon's side of the tickets with which a shim finds an open door by itself. See cli/integrations/shims/tickets.ts.

import { MINUTE, SECOND } from "../base/clock.ts";
import { attempt } from "../base/errors.ts";
import { randomHex } from "../base/text.ts";
import type { StatePaths } from "../base/platform/state_paths.ts";

export interface TicketTerms {
  /** A file that exists until the ticket is revoked. */
  readonly token: string;
  /** The ticket is void once one of these is changed, created or deleted. */
  readonly files: readonly string[];
}

/** How long a daemon counts as alive after a sign of life. */
const ALIVE_FOR_MS = 3 * SECOND;
/** All tickets are revoked this often, which keeps their directory small. */
export const TICKETS_LAST_MS = 10 * MINUTE;

export class Tickets {
  #token: { readonly path: string; readonly issuedAt: number } | undefined;
  /** By Compose project: the directory whose tickets name it. */
  readonly #directories = new Map<string, string>();

  constructor(private readonly paths: StatePaths) {}

  /** Undefined if the state directory cannot be written. */
  issue(files: readonly string[]): TicketTerms | undefined {
    this.#token ??= attempt(() => {
      const path = `${this.paths.tickets}/.token-${randomHex(6)}`;
      Deno.mkdirSync(this.paths.tickets, { recursive: true });
      Deno.writeTextFileSync(path, "");
      Deno.writeTextFileSync(this.paths.alive, `${Deno.pid}\n`);
      return { path, issuedAt: Date.now() };
    });
    this.tick();
    return this.#token && { token: this.#token.path, files };
  }

  /** When a second directory comes to want a project's name, the first one's calls must be judged again. */
  noteProject(name: string, directory: string): void {
    if ((this.#directories.get(name) ?? directory) !== directory) this.revoke();
    this.#directories.set(name, directory);
  }

  revoke(): void {
    this.#token = undefined;
    this.#directories.clear();
    attempt(() => Deno.removeSync(this.paths.alive));
    attempt(() => Deno.removeSync(this.paths.tickets, { recursive: true }));
  }

  /** Gives a sign of life. Call it every second. */
  tick(): void {
    if (!this.#token) return;
    if (Math.abs(Date.now() - this.#token.issuedAt) > TICKETS_LAST_MS) return this.revoke();
    const until = new Date(Date.now() + ALIVE_FOR_MS);
    attempt(() => Deno.utimeSync(this.paths.alive, until, until));
  }
}
