export function setAutostart(_call: unknown, _enable: boolean): Promise<number> { return Promise.resolve(3); }
