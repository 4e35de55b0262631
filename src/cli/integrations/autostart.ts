// Where each system keeps its launcher, and the commands that turn it on and off.
import { decode, encode, shellWord } from "../../base/text.ts";
import { below, homeDirectory, type Host } from "../../base/platform/host.ts";
import {
  AGENT_LABEL,
  crontabLine,
  type Launch,
  launchdAgent,
  systemdService,
  systemdTimer,
  windowsScript,
} from "./autostart_text.ts";

export interface LauncherFile {
  readonly path: string;
  readonly content: (launch: Launch) => Uint8Array;
}

export interface Step {
  readonly argv: readonly [string, ...string[]];
  /** `optional`: it fails when there is nothing to undo. `background`: it does not end. `retried`: it fails for some seconds after the step before it. */
  readonly manner?: "optional" | "background" | "retried";
}

export interface Autostart {
  /** The first one names the program. */
  readonly files: readonly [LauncherFile, ...LauncherFile[]];
  /** Python bosn's launchers that are not among `files`. */
  readonly replaces: readonly string[];
  /** One of these links exists while the launcher is enabled. Absent where the launcher's files alone decide. */
  readonly enabledLinks?: readonly string[];
  /** A command that succeeds while it is enabled, where no file shows that. */
  readonly isLoaded?: Step["argv"];
  /** Run once the files are written. */
  readonly enable: readonly Step[];
  /** Run before they are removed. */
  readonly disable: readonly Step[];
  /** What to do when `enable` fails. */
  readonly remedy: (launch: Launch) => string;
}

export function autostartOn(host: Host): Autostart {
  return { linux: systemd, darwin: launchd, windows: startupFolder }[host.os](host);
}

function systemd(host: Host): Autostart {
  // The user's manager seldom has the shell's XDG_CONFIG_HOME. If it has, enabling by path links the units there.
  const usual = `${homeDirectory(host)}/.config`;
  const timer = "bosn-daemon.timer";
  const servicePath = `${usual}/systemd/user/bosn-daemon.service`;
  const timerPath = `${usual}/systemd/user/${timer}`;
  const systemctl = (...args: string[]): Step => ({ argv: ["systemctl", "--user", ...args] });
  return {
    files: [
      { path: servicePath, content: (launch) => encode(systemdService(launch)) },
      { path: timerPath, content: () => encode(systemdTimer()) },
    ],
    replaces: [],
    enabledLinks: [usual, host.env.XDG_CONFIG_HOME || usual]
      .map((directory) => `${directory}/systemd/user/timers.target.wants/${timer}`),
    enable: [systemctl("daemon-reload"), systemctl("enable", servicePath, timerPath), systemctl("restart", timer)],
    // The service is not stopped, since commands may be running. It retires by itself.
    disable: [systemctl("stop", timer), systemctl("disable", "bosn-daemon.service", timer)],
    remedy: (launch) =>
      "Run it from a login session with systemd; WSL needs `systemd=true` under `[boot]` in /etc/wsl.conf. " +
      `Without systemd, add this line with \`crontab -e\`: ${crontabLine(launch)}`,
  };
}

/** `BOSN_SYSTEM_ROOT` moves the system's files, for building a machine image and for tests. */
export function systemRoot({ env }: Host): string {
  return env.BOSN_SYSTEM_ROOT?.replace(/\/$/, "") ?? "";
}

export function systemUnitPath(host: Host): string {
  return `${systemRoot(host)}/etc/systemd/system/bosn.service`;
}

/** The service of a CI host, which stays up. */
export function systemService(host: Host): Autostart {
  const systemctl = (...args: string[]): Step => ({ argv: ["systemctl", ...args] });
  return {
    files: [{ path: systemUnitPath(host), content: (launch) => encode(systemdService(launch, "system")) }],
    replaces: [],
    enable: [systemctl("daemon-reload"), systemctl("enable", "bosn.service"), systemctl("restart", "bosn.service")],
    disable: [systemctl("disable", "--now", "bosn.service")],
    remedy: ({ argv }) =>
      `Without systemd, have your service manager keep this running: ${argv.map(shellWord).join(" ")}`,
  };
}

function launchd(host: Host): Autostart {
  const path = `${homeDirectory(host)}/Library/LaunchAgents/${AGENT_LABEL}.plist`;
  const domain = `gui/${host.uid}`;
  const unload: Step = { argv: ["launchctl", "bootout", `${domain}/${AGENT_LABEL}`], manner: "optional" };
  return {
    files: [{ path, content: (launch) => encode(launchdAgent(launch)) }],
    replaces: [],
    enable: [
      unload,
      { argv: ["launchctl", "enable", `${domain}/${AGENT_LABEL}`] },
      { argv: ["launchctl", "bootstrap", domain, path], manner: "retried" },
    ],
    disable: [unload],
    isLoaded: ["launchctl", "print", `${domain}/${AGENT_LABEL}`],
    remedy: () => "Run it again from a terminal on the desktop, not over SSH or with sudo.",
  };
}

function startupFolder(host: Host): Autostart {
  const roaming = host.env.APPDATA || below(host, homeDirectory(host), "AppData", "Roaming");
  const folder = below(host, roaming, "Microsoft", "Windows", "Start Menu", "Programs", "Startup");
  const path = below(host, folder, "bosn-daemon.vbs");
  return {
    files: [{ path, content: (launch) => utf16(windowsScript(launch)) }],
    replaces: [below(host, folder, "bosn-daemon.cmd")],
    enable: [{ argv: ["wscript.exe", "//B", path], manner: "background" }],
    disable: [],
    remedy: () => "Turn on Windows Script Host and the optional feature VBSCRIPT, then run it again.",
  };
}

/** The script host reads anything else in the machine's code page, which would spoil accents. */
function utf16(text: string): Uint8Array {
  return new Uint8Array(Uint16Array.from(`\ufeff${text}`.split(""), (unit) => unit.charCodeAt(0)).buffer);
}

export function launcherText(bytes: Uint8Array): string {
  return bytes[0] === 0xff ? new TextDecoder("utf-16le").decode(bytes) : decode(bytes);
}
