import assert from "node:assert/strict";
import { test } from "node:test";
import { Client } from "../src/index.ts";
import { connect, refuse, startServer, until } from "./support/server.ts";

test("events go out in order, in batches, each with an id of its own", async (t) => {
  const { server, client, flush } = await connect(t);
  const runIds = Array.from({ length: 600 }, (_, number) => `run-${number}`);
  for (const runId of runIds) client.run("agent", { runId });

  assert.equal(await flush(), true);
  assert.deepEqual(
    server.accepted.map((event) => event.run_id),
    runIds,
  );
  assert.equal(new Set(server.accepted.map((event) => event.id)).size, 600);
  assert.equal(server.requests.length, 2);
});

test("events go out without a flush", async (t) => {
  const { server, client } = await connect(t);
  client.run();
  await until(() => server.accepted.length > 0);
  assert.deepEqual(server.types, ["run_started"]);
});

test("a batch holds no more of a run than the server can recognise as a repeat", async (t) => {
  const { server, client, flush } = await connect(t);
  const run = client.run();
  for (let step = 0; step < 600; step++) run.call(`tool-${step}`).finish("ok");

  await flush();
  assert.ok(server.requests.every(({ body }) => body.split("\n").length <= 512));
  assert.ok(server.requests.length <= 3);
  assert.deepEqual(
    server.ofType("action").map((event) => event.tool),
    Array.from({ length: 600 }, (_, step) => `tool-${step}`),
  );
});

for (const status of [401, 403, 404, 429, 500, 503]) {
  test(`after HTTP ${status} the same bytes are sent again`, async (t) => {
    const { server, client, warnings, flush } = await connect(t);
    server.respond = refuse(status);
    const run = client.run();
    await until(() => warnings.length > 0);
    await run.stop();
    server.respond = server.accept;

    assert.equal(await flush(), true);
    assert.deepEqual(server.types, ["run_started", "run_stopped"]);
    assert.equal(server.requests[1]?.body, server.requests[0]?.body);
    assert.match(warnings.join(), new RegExp(`HTTP ${status}`));
  });
}

test("events wait for an absent server, and the log says so once", async (t) => {
  const { server, client, warnings, flush } = await connect(t);
  server.stop();
  await client.run().stop();
  assert.equal(await client.flush(0.3), false);
  await until(() => warnings.length > 0);

  await server.start();
  assert.equal(await flush(), true);
  assert.deepEqual(server.types, ["run_started", "run_stopped"]);
  assert.equal(warnings.length, 1);
  assert.match(warnings.join(), /ECONNREFUSED/);
});

test("a connection that breaks before the answer loses nothing", async (t) => {
  const { server, client, flush } = await connect(t);
  server.respond = (_events, response) => {
    server.respond = server.accept;
    response.destroy();
  };
  client.run();
  assert.equal(await flush(), true);
  assert.deepEqual(server.types, ["run_started"]);
});

test("a server that never answers holds up neither the agent nor a flush", async (t) => {
  const { server, client } = await connect(t);
  server.respond = () => {};
  const answer = await client.run().track(async (run) => {
    await until(() => server.requests.length > 0);
    run.call("search", {}).finish("found");
    return 42;
  });

  assert.equal(answer, 42);
  assert.equal(await client.close(0.05), false);
  assert.equal(client.dropped, 4);
});

test("another program's 200 is no receipt", async (t) => {
  const { server, client, warnings } = await connect(t);
  server.respond = refuse(200, "<html>Sign in</html>");
  client.run();
  await until(() => warnings.length > 0);
  assert.match(warnings.join(), /not from runvitals/);
  assert.equal(await client.flush(0), false);
});

test("a batch that is too large is split", async (t) => {
  const { server, client, flush } = await connect(t);
  server.respond = (events, response) => (events.length > 1 ? refuse(413) : server.accept)(events, response);
  const run = client.run();
  run.call("search", {}).finish("found");
  await run.stop();

  assert.equal(await flush(), true);
  assert.deepEqual(server.types, ["run_started", "action_started", "action", "run_stopped"]);
});

test("a rejected event is counted, explained, and leaves a gap", async (t) => {
  const { server, client, warnings, flush } = await connect(t);
  server.respond = (events, response) => {
    server.respond = server.accept;
    refuse(400, JSON.stringify({ errors: [{ line: 1, field: "agent", problem: "bad" }] }))(events, response);
  };
  client.run();

  assert.equal(await flush(), false);
  await flush();
  assert.deepEqual(server.types, ["gap"]);
  assert.equal(client.dropped, 1);
  assert.match(warnings.join(), /rejected them \(agent: bad\)/);
});

test("a full queue gives up the least telling events, and a gap stands in their place", async (t) => {
  const { server, client, warnings, flush } = await connect(t, { maxQueue: 4 });
  const run = client.run();
  for (const tool of ["a", "b", "c"]) run.call(tool, {}).finish("ok");
  await run.stop();

  await flush();
  assert.deepEqual(
    server.accepted.map((event) => event.tool ?? event.type),
    ["run_started", "gap", "b", "c", "run_stopped"],
  );
  assert.equal(server.ofType("gap")[0]?.lost, 4);
  assert.equal(client.dropped, 4);
  assert.match(warnings.join(), /the queue is full/);
});

test("gaps are bounded too, and stops are the last to go", async (t) => {
  const { server, client, flush } = await connect(t, { maxQueue: 10 });
  await client.run().stop();
  for (let count = 0; count < 5000; count++) client.run();

  await flush();
  assert.equal(server.accepted.length, 20);
  assert.equal(server.ofType("run_stopped").length, 1);
  assert.equal(client.dropped, 5002 - 10);
});

test("an event after close is counted as dropped", async (t) => {
  const { client, warnings } = await connect(t);
  await client.close();
  client.run();
  assert.equal(client.dropped, 1);
  assert.match(warnings.join(), /the client is closed/);
});

test("the URL may be typed in several ways, and the first token is sent", async (t) => {
  const server = await startServer(t);
  for (const url of [`${server.url}/`, ` ${server.url}/v1/events `, `127.0.0.1:${server.port}`]) {
    const client = new Client({ url, token: "first second\n" });
    client.run();
    assert.equal(await client.close(60), true);
  }
  const seen = server.requests.map(({ request }) => [request.url, request.headers.authorization]);
  assert.deepEqual(seen, Array(3).fill(["/v1/events", "Bearer first"]));
});

for (const [options, complaint] of [
  [{ url: "http://" }, /must look like/],
  [{ url: "kafka://127.0.0.1" }, /must look like/],
  [{ token: "“quoted”" }, /the token has a character/],
  [{ heartbeatS: 0 }, /heartbeatS must be from/],
  [{ maxQueue: Number.NaN }, /maxQueue must be from/],
] as const) {
  test(`${JSON.stringify(options)} is explained in the log, not thrown`, async (t) => {
    const { client, warnings } = await connect(t, options);
    client.run();
    await until(() => warnings.length > 0);
    assert.match(warnings.join(), complaint);
  });
}

test("a logger that throws does not reach the agent", async (t) => {
  const { client } = await connect(t, { maxQueue: 1, log: () => assert.fail("broken logger") });
  await client.run().stop();
  assert.equal(client.dropped, 1);
});

test("the run that overflows the queue is the one that loses events", async (t) => {
  const { server, client, flush } = await connect(t, { maxQueue: 100 });
  for (let count = 0; count < 10; count++) client.run("quiet").call("read", {}).finish("ok");
  const busy = client.run("busy");
  for (let count = 0; count < 1000; count++) busy.call("poll", {}).finish("ok");
  for (let count = 0; count < 1000; count++) busy.outcome(true);

  await flush();
  assert.equal(server.accepted.filter((event) => event.run_id !== busy.id).length, 30);
  assert.deepEqual(
    server.ofType("gap").map((event) => event.run_id),
    [busy.id],
  );
});
