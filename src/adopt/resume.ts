export function resumeRelabels(_parts: unknown, _log: (text: string) => void): Promise<void> { return Promise.resolve(); }
