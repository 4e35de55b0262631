const STANDARD_HANDLES = [-10, -11, -12];
const HANDLE_FLAG_INHERIT = 1;

/**
 * Keeps children from inheriting this process's standard handles. A compiled program does not do that by itself, and
 * whoever reads its output would otherwise wait until the daemon that it started has exited.
 */
export function keepStandardHandles(): void {
  const kernel = Deno.dlopen("kernel32.dll", {
    GetStdHandle: { parameters: ["i32"], result: "pointer" },
    SetHandleInformation: { parameters: ["pointer", "u32", "u32"], result: "i32" },
  });
  for (const id of STANDARD_HANDLES) {
    kernel.symbols.SetHandleInformation(kernel.symbols.GetStdHandle(id), HANDLE_FLAG_INHERIT, 0);
  }
  kernel.close();
}
