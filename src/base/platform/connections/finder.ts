// How the router finds the process behind a connection from this machine. Each system has its own way.
import type { TcpEnd } from "../ip_address.ts";

export interface FoundProcess {
  readonly name: string;
  /** Zero for a process that has no parent. */
  readonly parentPid: number;
  /** The working directory, as the system spells it. It may have been deleted. */
  readonly directory: string;
  /** Its `PWD` variable, where the system shows that. A server that detaches itself leaves its directory, and keeps this. */
  readonly startedIn?: string;
  /** Set if the process runs in another container than the router does. */
  readonly containerId?: string;
}

export interface ProcessFinder {
  /**
   * Returns the PID that holds the client's end of a connection. `hidden` means that the router may not look at that
   * process. `closed` means that the client has hung up, as a probe of the port does.
   */
  ownerOf(client: TcpEnd, server: TcpEnd): Promise<number | "hidden" | "closed">;
  /** Undefined if the process has ended, or the router may not look at it. */
  describe(pid: number): Promise<FoundProcess | undefined>;
}
