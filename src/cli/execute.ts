// The CLI's side of `run`, `shell` and tasks.
import { BosnError, EXIT_BY_CODE, failureOf, messageOf } from "../base/errors.ts";
import { load } from "../base/platform/load.ts";
import type { Call } from "./call.ts";
import { ask, connectDaemon } from "./client.ts";
import { writeTo } from "./output.ts";
import { Streams } from "./streams.ts";

export interface CommandLine {
  readonly argv: readonly string[];
  readonly task?: string;
}

interface Outcome {
  readonly exit_code: number;
  readonly source: "command" | "bosn";
  readonly code?: string;
}

/** Runs a command through the daemon as if it were local, and returns its exit status. */
export async function execute(call: Call, commandLine: () => CommandLine): Promise<number> {
  const file = call.value("result");
  const record = (outcome?: Outcome): void => {
    if (file !== undefined) {
      writeResult(file, outcome ? `${JSON.stringify({ ok: outcome.exit_code === 0, ...outcome })}\n` : "");
    }
  };
  // A bad path is found before the work is done, and an older result cannot be taken for this one's.
  record();
  try {
    const outcome: Outcome = call.host.env.BOSN_INSIDE === "1"
      ? {
        exit_code: await (await load<typeof import("./direct.ts")>("cli/direct.ts")).runDirectly(call, commandLine()),
        source: "command",
      }
      : await runToOutcome(call, commandLine());
    record(outcome);
    return outcome.exit_code;
  } catch (error) {
    const { code } = failureOf(error);
    record({ exit_code: EXIT_BY_CODE[code], source: "bosn", code });
    throw error;
  }
}

async function runToOutcome(call: Call, { argv, task }: CommandLine): Promise<Outcome> {
  const selector = { ...call.selector, task };
  using streams = new Streams(call.host);
  const run = async (): Promise<Outcome> => {
    using connection = await connectDaemon(call);
    streams.attach(connection.channel);
    const request = {
      verb: "run" as const,
      caller: call.caller,
      selector,
      argv: [...argv],
      workdir: call.value("workdir"),
      terminal: streams.terminal,
      env: call.variables,
      bare: call.has("bare"),
    };
    return { exit_code: (await ask(connection, request, streams)).exitCode, source: "command" };
  };
  const interrupted = streams.interrupted.then(({ status, cause }): Outcome => {
    if (status === 1) {
      throw new BosnError("run.output_failed", `The command was stopped: ${cause}`, "Check where its output is sent.");
    }
    return { exit_code: status, source: "bosn", code: "run.interrupted" };
  });
  try {
    return await Promise.race([run(), interrupted]);
  } catch (error) {
    if (streams.midLine && call.has("json")) writeTo(Deno.stdout, "\n");
    throw error;
  }
}

function writeResult(path: string, text: string): void {
  try {
    Deno.writeTextFileSync(path, text);
  } catch (error) {
    throw new BosnError(
      "result.unwritable",
      `Cannot write the result file: ${messageOf(error)}`,
      "Give --result a path in a directory that exists.",
    );
  }
}
