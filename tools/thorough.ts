/** Whether TEST_THOROUGH asks the tests for every seed, round and repeat. */
export const THOROUGH = Deno.env.get("TEST_THOROUGH") === "1";
