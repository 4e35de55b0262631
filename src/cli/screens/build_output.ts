// Shows a build's progress: live at a terminal, and as plain lines elsewhere.
import { printable } from "../../base/text.ts";
import { formatBytes, formatDuration } from "../../base/units.ts";
import type { BuildEvent, ProgressEvent, StepEvent } from "../../engine/build_event.ts";

export interface Terminal {
  readonly columns: () => number;
  readonly colour: boolean;
}

export interface BuildOutputOptions {
  readonly write: (text: string) => void;
  readonly terminal: false | Terminal;
  /** In milliseconds. */
  readonly now: () => number;
}

/** Shows a build's events as they come: redrawn in place on a terminal, as plain lines anywhere else. */
export interface BuildOutput {
  show(event: BuildEvent): void;
  /** Call before anything else is written. More events may follow. */
  finish(): void;
}

export function createBuildOutput({ write, terminal, now }: BuildOutputOptions): BuildOutput {
  return terminal ? new LiveView(write, terminal, now) : new PlainView(write, now);
}

/** A step that took less gets no second line. */
const NOTABLE_MS = 1000;
/** Often enough to show that a long pull is alive. */
const PLAIN_PROGRESS_MS = 30_000;

class PlainView implements BuildOutput {
  readonly #steps = new Map<string, StepEvent>();
  readonly #named = new Set<string>();
  /** The step that indented lines now belong to. */
  #current: string | undefined;
  #wroteAt: number;

  constructor(private readonly write: (text: string) => void, private readonly now: () => number) {
    this.#wroteAt = now();
  }

  show(event: BuildEvent): void {
    if (event.type === "step") this.#step(event);
    else if (event.type === "log") this.#under(event.step, `| ${clean(event.text)}`.trimEnd());
    else if (event.type === "note" || event.type === "warning") this.#line(remark(event), undefined);
    else if (event.type === "progress" && this.now() - this.#wroteAt >= PLAIN_PROGRESS_MS) {
      this.#under(event.step, amount(event));
    }
  }

  finish(): void {}

  #step(step: StepEvent): void {
    this.#steps.set(step.id, step);
    if (step.internal && step.state !== "failed") return;
    if (!this.#named.has(step.id)) {
      this.#named.add(step.id);
      this.#line(`${title(step)}${step.state === "cached" ? " (cached)" : ""}`, step.id);
    }
    const took = duration(step);
    if (step.state === "failed") this.#under(step.id, "failed");
    else if (step.state === "done" && took >= NOTABLE_MS) this.#under(step.id, `done in ${formatDuration(took)}`);
  }

  /** Stages run side by side, so a step is named again when its lines resume. */
  #under(id: string, text: string): void {
    const step = this.#steps.get(id);
    if (step && this.#current !== id) this.#line(`${title(step)}${this.#named.has(id) ? " (continued)" : ""}`, id);
    this.#named.add(id);
    this.#line(`  ${text}`, id);
  }

  #line(text: string, step: string | undefined): void {
    this.write(`${text}\n`);
    this.#current = step;
    this.#wroteAt = this.now();
  }
}

interface Running {
  readonly step: StepEvent;
  /** By our clock: the engine's may differ. */
  readonly since: number;
  readonly tail: string[];
  progress?: ProgressEvent;
}

const FRAME_MS = 100;
const TAIL_LINES = 6;
/** The cursor cannot go back to lines that have scrolled away, so the live part stays small. */
const LIVE_LINES = 12;
const SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";
const DIM = 2;
const RED = 31;
const GREEN = 32;
const YELLOW = 33;
const CYAN = 36;

/** Finished steps scroll up and stay; running ones are redrawn below them. */
class LiveView implements BuildOutput {
  readonly #running = new Map<string, Running>();
  readonly #settled = new Set<string>();
  #drawnLines = 0;
  #ticker: ReturnType<typeof setInterval> | undefined;
  #drawnAt = -Infinity;

  constructor(
    private readonly write: (text: string) => void,
    private readonly terminal: Terminal,
    private readonly now: () => number,
  ) {}

  show(event: BuildEvent): void {
    if (event.type === "step") return this.#step(event);
    if (event.type === "note" || event.type === "warning") {
      return this.#draw([this.#paint(event.type === "note" ? DIM : YELLOW, remark(event))]);
    }
    const running = event.type === "activity" ? undefined : this.#running.get(event.step);
    if (running && event.type === "progress") running.progress = event;
    if (running && event.type === "log" && running.tail.push(event.text) > TAIL_LINES) running.tail.shift();
    if (this.now() - this.#drawnAt >= FRAME_MS) this.#draw([]);
  }

  finish(): void {
    const unfinished = [...this.#running.values()].filter(({ step }) => !step.internal);
    this.#running.clear();
    this.#draw(unfinished.map(({ step }) => this.#row(DIM, "-", step, "")));
  }

  #step(step: StepEvent): void {
    if (step.state === "started") {
      this.#running.set(step.id, { step, since: this.now(), tail: [] });
      return this.#draw([]);
    }
    this.#running.delete(step.id);
    const took = duration(step);
    const quiet = (step.internal || this.#settled.has(step.id)) && step.state !== "failed" && took < NOTABLE_MS;
    this.#settled.add(step.id);
    if (quiet) this.#draw([]);
    else if (step.state === "failed") this.#draw([this.#row(RED, "✗", step, formatDuration(took))]);
    else if (step.state === "cancelled") this.#draw([this.#row(DIM, "-", step, "cancelled")]);
    else this.#draw([this.#row(GREEN, "✓", step, step.state === "cached" ? "cached" : formatDuration(took))]);
  }

  #draw(lasting: readonly string[]): void {
    const live = this.#liveLines();
    const erase = this.#drawnLines > 0 ? `\r\x1b[${this.#drawnLines}A\x1b[J` : "";
    const text = erase + [...lasting, ...live].map((line) => `${line}\n`).join("");
    if (text) this.write(text);
    this.#drawnLines = live.length;
    this.#drawnAt = this.now();
    if (this.#running.size === 0) {
      clearInterval(this.#ticker);
      this.#ticker = undefined;
    } else if (this.#ticker === undefined) {
      this.#ticker = setInterval(() => this.#draw([]), FRAME_MS);
      Deno.unrefTimer(this.#ticker);
    }
  }

  #liveLines(): string[] {
    const now = this.now();
    const spinner = SPINNER.charAt(Math.floor(now / FRAME_MS) % SPINNER.length);
    const shown = [...this.#running.values()].filter(({ step, since }) =>
      !step.internal || now - since >= NOTABLE_MS / 2
    )
      .slice(0, LIVE_LINES);
    const tailLines = Math.floor(LIVE_LINES / shown.length) - 1;
    return shown.flatMap(({ step, since, tail, progress }) => [
      this.#row(
        CYAN,
        spinner,
        step,
        `${progress ? `${amount(progress)}  ` : ""}${((now - since) / 1000).toFixed(1)} s`,
      ),
      ...tail.slice(Math.max(0, tail.length - tailLines))
        .map((line) => this.#paint(DIM, fit(`  │ ${clean(line)}`, this.#width()).text)),
    ]);
  }

  #row(colour: number, symbol: string, step: StepEvent, detail: string): string {
    const room = this.#width() - 4;
    const right = fit(detail, Math.floor(room * 0.6));
    const left = fit(title(step), room - right.width);
    const gap = " ".repeat(room - right.width - left.width + 2);
    return `${this.#paint(colour, symbol)} ${left.text}${gap}${this.#paint(DIM, right.text)}`;
  }

  /** The last column stays empty, because some terminals wrap on reaching it. */
  #width(): number {
    return Math.max(10, Math.min((this.terminal.columns() || 80) - 1, 120));
  }

  #paint(colour: number, text: string): string {
    return this.terminal.colour ? `\x1b[${colour}m${text}\x1b[0m` : text;
  }
}

/** Drops colours and cursor movements, and spells out any other control character. */
function clean(text: string): string {
  // deno-lint-ignore no-control-regex
  return printable(text.replace(/\x1b\[[0-?]*[ -/]*[@-~]/g, ""));
}

const LONGEST_TITLE = 200;

function title({ name }: StepEvent): string {
  const text = clean(name).replace(/^\[internal\] /, "").replace(/@sha256:[0-9a-f]{64}/, "").replace(/\s+/g, " ");
  return fit(text, LONGEST_TITLE).text;
}

function remark({ type, text }: { type: "note" | "warning"; text: string }): string {
  return `${type === "warning" ? "warning: " : ""}${clean(text)}`;
}

function amount({ action, current, total }: ProgressEvent): string {
  return `${clean(action)} ${formatBytes(current)}${total ? ` of ${formatBytes(total)}` : ""}`;
}

function duration({ startedAt, endedAt }: StepEvent): number {
  return startedAt === undefined || endedAt === undefined ? 0 : endedAt - startedAt;
}

/** Errs towards wide: a line that wraps would throw the redraw off, one cut early does no harm. */
const WIDE =
  /[\u1100-\u115f\u2e80-\ud7ff\uf900-\ufaff\ufe30-\ufe6f\uff00-\uffe6\u{10000}-\u{10ffff}\p{Emoji_Presentation}]/u;

function fit(text: string, columns: number): { text: string; width: number } {
  let kept = "";
  let width = 0;
  let cut = { text: "…", width: 1 };
  for (const character of text.replace(/[\t\n]/g, " ")) {
    width += WIDE.test(character) ? 2 : 1;
    if (width > columns) return cut;
    kept += character;
    if (width < columns) cut = { text: `${kept}…`, width: width + 1 };
  }
  return { text: kept, width };
}
