import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { connect, until } from "./support/server.ts";

test("a parent holds one lease for all its children, who inherit its deadline less its margin", async (t) => {
  const { server, client, flush } = await connect(t);
  const deadlineAt = new Date(Date.now() + 100_000);
  await client.run("parent", { runId: "parent", deadlineAt, marginS: 10 }).track(async () => {
    await Promise.all([1, 2, 3].map(() => client.run("child", { timeoutS: 3600 }).track(() => sleep(1))));
  });
  await flush();

  const ofParent = server.accepted.filter((event) => event.run_id === "parent").map((event) => event.type);
  assert.deepEqual(ofParent, ["run_started", "lease", "lease_released", "run_stopped"]);
  const children = server
    .ofType("run_started")
    .slice(1)
    .map((event) => [event.parent_run_id, event.deadline_at]);
  assert.deepEqual(children, Array(3).fill(["parent", Number(deadlineAt) / 1000 - 10]));
});

test("a parent's lease is replaced before it lapses", async (t) => {
  const { server, client } = await connect(t, { heartbeatS: 0.01 });
  const parent = client.run();
  const child = parent.child();
  const realNow = Date.now;
  t.mock.method(Date, "now", () => realNow() + 400_000);
  await until(() => server.types.includes("lease_released"));
  await child.stop();

  const [first, second] = server.ofType("lease");
  assert.equal(server.ofType("lease_released")[0]?.lease_id, first?.lease_id);
  assert.ok(Number(second?.expires_at) > Number(first?.expires_at));
  assert.equal(second?.batch, first?.batch);
});

test("a paused run outlives track, and goes on when its lease is released", async (t) => {
  const { server, client, flush } = await connect(t, { heartbeatS: 0.01 });
  const run = client.run();
  const lease = run.approval({ owner: "finance", timeoutS: 60 });
  await run.track(() => run.stop("approval"));
  lease.release();
  await until(() => server.types.includes("heartbeat"));
  await run.stop("aborted");
  await run.stop();
  await flush();
  assert.deepEqual(
    server.ofType("run_stopped").map((event) => event.cause),
    ["approval", "aborted"],
  );
});

test("heartbeats last as long as the run", async (t) => {
  const { server, client, flush } = await connect(t, { heartbeatS: 0.01 });
  const [stopped, open] = [client.run(), client.run()];
  await stopped.stop();
  await until(() => server.ofType("heartbeat").length >= 3);
  await flush();
  assert.deepEqual(new Set(server.ofType("heartbeat").map((event) => event.run_id)), new Set([open.id]));
});

test("a run that nobody holds any more falls silent", async (t) => {
  const { client } = await connect(t, { heartbeatS: 0.01 });
  client.run();
  assert.equal(client.services.openRuns.size, 1);
  await until(() => {
    global.gc?.();
    return client.services.openRuns.size === 0;
  });
});
