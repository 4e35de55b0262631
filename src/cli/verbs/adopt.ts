export function main(): Promise<number> { return Promise.resolve(3); }
