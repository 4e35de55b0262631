/** What a run did, and which promises it broke. */
export class Journal {
  readonly lines: string[] = [];
  readonly counts = new Map<string, number>();
  readonly violations: string[] = [];
  step = 0;

  trace(text: string) {
    this.lines.push(`${this.step} ${text}`);
  }

  count(event: string, detail = "") {
    this.counts.set(event, (this.counts.get(event) ?? 0) + 1);
    this.trace(`${event} ${detail}`);
  }

  /** Noted rather than thrown, since the code under test would catch it. */
  violation(text: string) {
    this.violations.push(text);
    this.trace(`VIOLATION ${text}`);
  }
}
