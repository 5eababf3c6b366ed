import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { currentRun, tool } from "../src/index.ts";
import { connect } from "./support/server.ts";

const throws = (error: unknown) => () => Promise.reject(error);

for (const [cause, work] of [
  ["tool_error", tool("search", throws(new RangeError()))],
  ["model_error", throws(new RangeError())],
  ["aborted", throws(AbortSignal.abort().reason)],
  ["timeout", () => sleep(60_000, 0, { signal: AbortSignal.timeout(1) })],
] as const) {
  test(`track stops with ${cause}, and passes the exception on`, async (t) => {
    const { server, client, flush } = await connect(t);
    await assert.rejects(client.run().track(() => work()));
    await flush();
    assert.deepEqual(
      server.ofType("run_stopped").map((event) => event.cause),
      [cause],
    );
  });
}

test("a wrapped tool behaves as before, inside a run or not", async (t) => {
  const { server, client, flush } = await connect(t);
  const counter = {
    total: 1,
    add: tool("add", function (this: { total: number }, amount: number) {
      return this.total + amount;
    }),
  };
  assert.equal(counter.add(1), 2);
  assert.equal(await client.run().track(() => counter.add(2)), 3);
  await flush();
  assert.equal(server.ofType("action").length, 1);
});

test("concurrent runs each get their own calls", async (t) => {
  const { server, client, flush } = await connect(t);
  const work = (name: string) =>
    client.run(name, { runId: name }).track(() => sleep(1).then(tool(name, () => currentRun()?.id)));
  assert.deepEqual(await Promise.all([work("a"), work("b")]), ["a", "b"]);
  await flush();
  assert.deepEqual(
    server
      .ofType("action")
      .map((event) => `${event.run_id}:${event.tool}`)
      .sort(),
    ["a:a", "b:b"],
  );
});

test("only calls that overlap share a batch", async (t) => {
  const { server, client, flush } = await connect(t);
  const run = client.run();
  for (const call of [run.call("a"), run.call("b")]) call.finish("ok");
  run.call("c").finish("ok");
  await flush();
  const [a, b, c] = server.ofType("action").map((event) => event.batch);
  assert.ok(a);
  assert.deepEqual([b, c], [a, undefined]);
});

test("a flush waits for an outcome check", async (t) => {
  const { server, client, flush } = await connect(t);
  void client.run("agent", { outcome: () => sleep(50, true) }).stop();
  assert.equal(await flush(), true);
  assert.equal(server.ofType("outcome")[0]?.verified, true);
});

test("an outcome check that throws is logged, and claims nothing", async (t) => {
  const { server, client, warnings, flush } = await connect(t);
  await client.run("agent", { outcome: throws(new RangeError()) }).stop();
  await flush();
  assert.deepEqual(server.types, ["run_started", "run_stopped"]);
  assert.deepEqual(warnings, ["runvitals: the outcome check threw RangeError"]);
});

test("no content is on the wire or in the log", async (t) => {
  const { server, client, warnings, flush } = await connect(t);
  const secret = "hunter2";
  const work = client.run("agent").track(async (run) => {
    run.call("read", { [secret]: secret }).finish(`Error: ${secret}`, { progress: secret });
    run.call("read", secret).fail(secret);
    run.progress({ secret });
    run.approval({ owner: "ops", resumeToken: secret });
    run.outcome(true, { receipt: secret });
    await tool("write", throws(new Error(secret)))();
  });
  await assert.rejects(work);
  await flush();
  assert.equal(server.accepted.length, 11);
  assert.doesNotMatch([...server.requests.map(({ body }) => body), ...warnings].join(), /hunter2/);
});

test("values that fight back do not reach the agent", async (t) => {
  const { server, client, flush } = await connect(t);
  const { proxy, revoke } = Proxy.revocable({}, {});
  revoke();
  const cycle: unknown[] = [];
  cycle.push(cycle);
  let deep: unknown = [];
  for (let depth = 0; depth < 100_000; depth++) deep = [deep];
  const getter = Object.defineProperty({}, "field", { enumerable: true, get: () => assert.fail() });
  const values = [proxy, cycle, deep, getter, Object.create(null), Symbol(), 10n ** 999n, () => {}, "\ud800"];

  const run = client.run();
  for (const value of values) {
    run.call("finishes", value).finish(value, { progress: value });
    run.call("fails", value).fail(value);
  }
  await flush();
  assert.equal(server.ofType("action").length, 2 * values.length);
});

test("a chain is named after its root, unless another process named it", async (t) => {
  const { server, client, flush } = await connect(t);
  const root = client.run("a", { runId: "root" });
  root.child("b").child("c");
  root.active(() => client.run("d", { parentRunId: "elsewhere" }));
  client.run("e", { parentRunId: "elsewhere", chainId: "order-7" }).child("f");
  await flush();
  assert.deepEqual(
    server.ofType("run_started").map((event) => event.chain_id),
    ["root", "root", "root", "elsewhere", "order-7", "order-7"],
  );
});

test("a parent neither waits for a detached child nor gives it a deadline", async (t) => {
  const { server, client, flush } = await connect(t);
  client
    .run("a", { runId: "root", timeoutS: 60 })
    .child("b", { detached: true, budgetTokens: 9, budgetUsd: 0.5 });
  await flush();
  const { detached, parent_run_id, deadline_at, budget_tokens, budget_usd } = server.accepted[1] ?? {};
  assert.deepEqual(server.types, ["run_started", "run_started"]);
  assert.deepEqual(
    [detached, parent_run_id, deadline_at, budget_tokens, budget_usd],
    [true, "root", undefined, 9, 0.5],
  );
});

test("resume ends a pause, with a lease or without", async (t) => {
  const { server, client, flush } = await connect(t);
  const run = client.run();
  await run.stop("approval");
  run.resume();
  run.resume();
  run.approval({ leaseId: "refund" });
  await run.stop("approval");
  run.resume();
  await flush();
  assert.deepEqual(
    server.ofType("lease_released").map((event) => event.lease_id),
    ["pause", "refund"],
  );
});

test("a handoff names the new agent once", async (t) => {
  const { server, client, flush } = await connect(t);
  const run = client.run("triage");
  for (const agent of ["triage", "billing", "billing"]) run.handoff(agent);
  await flush();
  assert.deepEqual(
    server.accepted.map((event) => event.agent),
    ["triage", "billing"],
  );
});

test("input has a signature, and a harness's or a guard's is automatic", async (t) => {
  const { server, client, flush } = await connect(t);
  const run = client.run();
  run.userInput();
  run.userInput("continue", { automatic: true });
  run.userInput("[runvitals] You are repeating yourself.");
  await flush();
  assert.deepEqual(
    server.ofType("user_input").map((event) => [event.automatic, typeof event.signature]),
    [
      [undefined, "undefined"],
      [true, "string"],
      [true, "string"],
    ],
  );
});

test("a model call has the caller's cost, else the list's, else none", async (t) => {
  const { server, client, flush } = await connect(t);
  const run = client.run();
  run.modelCall("gpt-4o", { inputTokens: 1000, costUsd: 7 });
  run.modelCall("openai/gpt-4o", { inputTokens: 1000, provider: "gateway" });
  run.modelCall("home-made", { inputTokens: 1000 });
  run.modelCall("gpt-4o", { inputTokens: 1, cachedTokens: 2 });
  await flush();
  assert.deepEqual(
    server.ofType("model_call").map((event) => event.cost_usd),
    [7, 0.0025, undefined, undefined],
  );
});

test("a local model costs nothing, and one on Bedrock its price there", async (t) => {
  const { server, client, flush } = await connect(t);
  const run = client.run();
  const usage = { inputTokens: 100_000, outputTokens: 1000 };
  run.modelCall("deepseek-r1", { ...usage, provider: "ollama" });
  for (const model of [
    "deepseek-r1:8b",
    "deepseek-v3.1:671b-cloud",
    "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
  ])
    run.modelCall(model, usage);
  await flush();
  assert.deepEqual(
    server.ofType("model_call").map((event) => (event.cost_usd as number | undefined)?.toFixed(4)),
    ["0.0000", "0.0000", undefined, "0.3465"],
  );
});
