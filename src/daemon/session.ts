import * as v from "valibot";
import type { Sender } from "./app/app.ts";

import { BosnError } from "../base/errors.ts";
import { MIB } from "../base/units.ts";
import type { BuildEvent } from "../engine/build_event.ts";
import type { Command } from "../sandbox/exec/command.ts";
import type { Channel } from "./protocol/channel.ts";
import type { DaemonMessage } from "./protocol/replies.ts";
import { CLIENT_CONTROL, type ClientControl } from "./protocol/requests.ts";
import { relay } from "./relay.ts";

export interface Listener {
  /** `bytes` is valid only during the call. */
  input(bytes: Uint8Array): void;
  control(message: ClientControl): void;
}

const BUILD_BACKLOG_BYTES = 4 * MIB;

/** One client's connection, after its request. */
export class Session implements Sender {
  listener: Listener | undefined;
  readonly #gone = new AbortController();
  readonly gone: AbortSignal = this.#gone.signal;

  #droppedLines = 0;

  constructor(readonly channel: Channel<DaemonMessage>) {
    void this.#read();
  }

  /** A build is shared and must not wait for one slow reader, who loses lines instead. */
  show(event: BuildEvent): void {
    if (event.type === "activity" || this.gone.aborted) return;
    if (this.channel.backlog > BUILD_BACKLOG_BYTES && (event.type === "log" || event.type === "progress")) {
      this.#droppedLines += Number(event.type === "log");
      return;
    }
    if (this.#droppedLines > 0) {
      void this.channel.send({
        type: "build",
        event: { type: "note", text: `lines dropped while this reader was behind: ${this.#droppedLines}` },
      });
      this.#droppedLines = 0;
    }
    void this.channel.send({ type: "build", event });
  }

  relay(command: Command, terminal: boolean, stop: AbortSignal): Promise<number> {
    return relay(command, this, terminal, stop);
  }

  async #read(): Promise<void> {
    for (let frame = await this.channel.receive(); frame; frame = await this.channel.receive()) {
      if (frame.type !== "message") this.listener?.input(frame.bytes);
      else if (v.is(CLIENT_CONTROL, frame.message)) this.listener?.control(frame.message);
    }
    this.#gone.abort(new BosnError("run.interrupted", "The caller went away.", "Run the command again."));
  }
}
