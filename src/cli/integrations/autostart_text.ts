// What each system's launcher says. Every format has its own quoting, and any path must survive it.
import * as v from "valibot";
import { attempt } from "../../base/errors.ts";
import { escapeControls, shellWord } from "../../base/text.ts";
import type { Environment } from "../../base/platform/host.ts";
import { OPEN_FILES_WANTED } from "../../base/platform/self.ts";

const target = v.object({ programs: v.array(v.string()), stateDirectory: v.string() });

/** The files that a launcher cannot work without. */
export type Target = v.InferOutput<typeof target>;

export interface Launch {
  readonly argv: readonly string[];
  readonly env: Environment;
  readonly target: Target;
}

/** Python bosn's label, so that its agent is replaced. */
export const AGENT_LABEL = "io.github.zackees.bosn";

const EVERY_MINUTES = 5;
const EVERY_SECONDS = EVERY_MINUTES * 60;

/** A comment that lets `doctor` read the target back without parsing three formats. XML allows no `--` in one. */
function stamp(launch: Launch): string {
  return `Written by bosn. target=${encodeURIComponent(JSON.stringify(launch.target)).replaceAll("-", "%2D")}`;
}

/** Undefined for a launcher that this program did not write. */
export function targetOf(text: string): Target | undefined {
  const encoded = /Written by bosn\. target=(\S+)/.exec(text)?.[1] ?? "";
  return attempt(() => v.parse(target, JSON.parse(decodeURIComponent(encoded))));
}

function unitWord(text: string): string {
  return `"${escapeControls(text.replace(/["\\]/g, "\\$&").replaceAll("%", "%%"))}"`;
}

const STAYS_UP = `Restart=always
RestartSec=5

[Install]
WantedBy=multi-user.target
`;

/** A user's service is started by a timer, and retires when idle. The system's stays up. */
export function systemdService(launch: Launch, manager: "user" | "system" = "user"): string {
  const order = manager === "system" ? "After=docker.service\nStartLimitIntervalSec=0\n" : "";
  // systemd refuses a program whose own path has a quote or a backslash, but takes any argument.
  const words = ['exec "$@"', "bosn", ...launch.argv].map((word) => unitWord(word).replaceAll("$", () => "$$"));
  return `# ${stamp(launch)}
[Unit]
Description=bosn daemon
${order}
[Service]
Type=simple
SyslogIdentifier=bosn
# The port router is started by the daemon, and must outlive it.
KillMode=process
LimitNOFILE=${OPEN_FILES_WANTED}
${Object.entries(launch.env).map(([name, value]) => `Environment=${unitWord(`${name}=${value}`)}`).join("\n")}
ExecStart=/bin/sh -c ${words.join(" ")}
${manager === "system" ? STAYS_UP : ""}`;
}

export function systemdTimer(): string {
  return `[Unit]
Description=Start the bosn daemon again after it has retired

[Timer]
OnActiveSec=60
OnUnitInactiveSec=${EVERY_SECONDS}

[Install]
WantedBy=timers.target
`;
}

function xml(text: string): string {
  return text.replace(/[&<>\r]/g, (special) => `&#${special.charCodeAt(0)};`);
}

export function launchdAgent(launch: Launch): string {
  const variables = Object.entries(launch.env);
  // Without ProcessType, launchd would throttle a daemon that also serves the user's commands.
  return `<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<!-- ${stamp(launch)} -->
<plist version="1.0">
<dict>
  <key>Label</key><string>${AGENT_LABEL}</string>
  <key>ProgramArguments</key>
  <array>
${launch.argv.map((word) => `    <string>${xml(word)}</string>`).join("\n")}
  </array>
  <key>EnvironmentVariables</key>
  <dict>
${variables.map(([name, value]) => `    <key>${name}</key><string>${xml(value)}</string>`).join("\n")}
  </dict>
  <key>ProcessType</key><string>Interactive</string>
  <key>SoftResourceLimits</key><dict><key>NumberOfFiles</key><integer>${OPEN_FILES_WANTED}</integer></dict>
  <key>AbandonProcessGroup</key><true/>
  <key>RunAtLoad</key><true/>
  <key>StartInterval</key><integer>${EVERY_SECONDS}</integer>
</dict>
</plist>
`;
}

/** Backslashes are special only before a quote, which includes the closing one. */
function windowsWord(text: string): string {
  return `"${text.replace(/(\\*)"/g, '$1$1\\"').replace(/\\+$/, "$&$&")}"`;
}

/** The script host has no console, and style 0 hides the daemon's. The loop ends when its file changes or goes. */
export function windowsScript(launch: Launch): string {
  // `Run` expands %NAME% once and has no escape for it, so the command line goes through a variable.
  const variables = Object.entries({ ...launch.env, BOSN_LAUNCH: launch.argv.map(windowsWord).join(" ") });
  return `' ${stamp(launch)}
Set shell = CreateObject("WScript.Shell")
Set files = CreateObject("Scripting.FileSystemObject")
Set env = shell.Environment("Process")
${variables.map(([name, value]) => `env("${name}") = "${value.replaceAll('"', '""')}"`).join("\n")}
written = files.GetFile(WScript.ScriptFullName).DateLastModified
Do While files.FileExists(WScript.ScriptFullName)
  If files.GetFile(WScript.ScriptFullName).DateLastModified <> written Then Exit Do
  On Error Resume Next
  shell.Run "%BOSN_LAUNCH%", 0, True
  On Error GoTo 0
  WScript.Sleep ${EVERY_SECONDS * 1000}
Loop
`.replaceAll("\n", "\r\n");
}

/** For Linux without systemd. cron reads a bare % as a line break, and leaves a backslash for the shell to remove. */
export function crontabLine({ argv, env }: Launch): string {
  const word = (text: string): string => text.split("%").map(shellWord).join("\\%");
  const variables = Object.entries(env).map(([name, value]) => `${name}=${word(value)}`);
  return `*/${EVERY_MINUTES} * * * * ${[...variables, ...argv.map(word)].join(" ")} >/dev/null`;
}
