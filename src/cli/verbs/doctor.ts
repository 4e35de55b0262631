import type { Call } from "../call.ts";
import { runChecks } from "../doctor/checks.ts";
import { print, printFailure, table } from "../output.ts";

export async function main(call: Call): Promise<number> {
  const findings = await runChecks(call);
  const checks = findings.map(({ check, level, detail, code, commands = [] }) => ({
    check,
    level,
    detail,
    code: code ?? null,
    commands,
  }));
  const text = (): string =>
    table(findings.flatMap(({ check, level, detail, commands = [] }) => [
      ...detail.split("\n").map((line, index) => index === 0 ? [level, check, line] : ["", "", line]),
      ...commands.map((command) => ["", "", `$ ${command}`]),
    ]));
  const fields = Object.assign({ checks }, ...findings.map((finding) => finding.fields));
  const failed = findings.find(({ level }) => level === "fail");
  if (!failed) return call.report(fields, text);
  if (!call.has("json")) print(text());
  const failure = {
    code: failed.code ?? "doctor.unhealthy",
    message: failed.detail,
    next: failed.commands?.join(" && ") ?? failed.next ?? "",
  };
  return call.has("json") ? printFailure(failure, true, fields) : 1;
}
