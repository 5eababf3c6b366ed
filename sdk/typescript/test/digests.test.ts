/** Values that only JavaScript has. tests/typescript/test_digests.py compares the rest with Python. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { canonicalJson } from "../src/digests/canonical.ts";
import { Digester } from "../src/index.ts";

const digester = new Digester();
const cycle: Record<string, unknown> = {};
cycle.self = cycle;

for (const [kind, value, text] of [
  ["undefined", { a: undefined, b: [undefined] }, '{"b":[null]}'],
  [
    "a Map",
    new Map<unknown, number>([
      ["b", 1],
      [2, 3],
    ]),
    '{"2":3,"b":1}',
  ],
  ["a Set", new Set(["b", "a"]), '["a","b"]'],
  ["a bigint", 2n ** 64n + 1n, "18446744073709551617"],
  ["bytes", Uint8Array.of(0, 255), '"AP8="'],
  ["a Date", new Date(0), '"1970-01-01T00:00:00.000Z"'],
  ["a RegExp", /a+/, '"/a+/"'],
  ["a cycle", cycle, '{"self":"<cycle>"}'],
] as const) {
  test(`the canonical JSON of ${kind}`, () => assert.equal(canonicalJson(value), text));
}

test("shared references cannot make a small value expand without end", () => {
  let value: unknown = 0;
  for (let depth = 0; depth < 90; depth++) value = [value, value];
  assert.match(canonicalJson(value), /<cut>/);
});

test("a Date under a clock's name is noise", () => {
  assert.equal(
    digester.begin("poll", { timestamp: new Date() }).signature,
    digester.begin("poll", {}).signature,
  );
});

test("an exception's class is its own name, or else is drawn from its message", () => {
  class QuotaError extends Error {}
  const classOf = (thrown: unknown) => digester.finish(digester.begin("write", {}), { thrown }).error_class;

  assert.equal(classOf(new QuotaError("full")), "QuotaError");
  assert.match(classOf(new Error("cannot open /a")) ?? "", /^error:[0-9a-f]{8}$/);
  assert.equal(classOf(new Error("cannot open /a")), classOf("cannot open /b"));
  assert.notEqual(classOf(new Error("cannot open /a")), classOf(new Error("connection refused")));
});

test("a normalizer's function changes what is digested, and one that throws leaves nothing known", () => {
  const adjusted = new Digester({
    tools: {
      loose: { arguments: (input) => String(input).toLowerCase() },
      broken: { arguments: () => assert.fail() },
    },
  });
  assert.equal(adjusted.begin("loose", "ABC").signature, digester.begin("loose", "abc").signature);
  assert.equal(adjusted.begin("broken", {}).signature, undefined);
});

class Page {
  readonly #text = "private";
  get text(): string {
    return this.#text;
  }
}

for (const [kind, make] of Object.entries({
  "a Response": () => new Response("page one"),
  "private fields": () => ({ pages: [new Page()] }),
  "five million numbers": () => new Array(5_000_000).fill(0.5),
  "a long typed array": () => new Float64Array(5_000_000),
})) {
  test(`what cannot be read whole gives no digest: ${kind}`, () => {
    const { signature, result } = digester.finish(digester.begin("get", [make()]), { result: make() });
    assert.deepEqual([signature, result], [undefined, undefined]);
  });
}
