import assert from "node:assert/strict";
import { test } from "node:test";

test("the server answers", async () => {
  const response = await fetch("http://localhost:3000");
  assert.equal(await response.text(), "high tide\n");
});
