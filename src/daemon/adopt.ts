export function adopt(_daemon: unknown, _session: unknown, _request: unknown): Promise<null> { return Promise.resolve(null); }
