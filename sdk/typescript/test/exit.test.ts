import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { type FakeServer, refuse, startServer } from "./support/server.ts";

const CLIENT = new URL("../src/index.ts", import.meta.url);

/** Runs an agent that never flushes, in a process of its own. */
function agent(server: FakeServer, ending: string, exitFlushS = 60) {
  const source = `
    import { Client } from "${CLIENT}";
    const run = new Client({ url: "${server.url}", exitFlushS: ${exitFlushS} }).run();
    ${ending}`;
  return new Promise<{ status: unknown; stderr: string }>((resolve) => {
    execFile(
      process.execPath,
      ["--input-type=module", "-e", source],
      { timeout: 100_000 },
      (error, _stdout, stderr) => resolve({ status: error ? (error.signal ?? error.code) : 0, stderr }),
    );
  });
}

for (const [how, ending, status] of [
  ["runs out of work", "run.stop()", 0],
  ["calls process.exit", "run.stop(); process.exit(3)", 3],
  ["crashes", "await run.track(() => { throw new Error() })", 1],
] as const) {
  test(`events are delivered when the process ${how}`, async (t) => {
    const server = await startServer(t);
    assert.equal((await agent(server, ending)).status, status);
    assert.deepEqual([...new Set(server.types)], ["run_started", "run_stopped"]);
  });
}

test("the exit tries again while the server is busy", async (t) => {
  const server = await startServer(t);
  server.respond = (events, response) =>
    (server.requests.length < 3 ? refuse(503) : server.accept)(events, response);
  assert.equal((await agent(server, "process.exit()")).status, 0);
  assert.deepEqual(server.types, ["run_started"]);
});

for (const [state, arrange] of [
  ["absent", (server: FakeServer) => server.stop()],
  ["silent", (server: FakeServer) => Object.assign(server, { respond() {} })],
] as const) {
  test(`neither an open run nor a server that is ${state} keeps the process alive`, async (t) => {
    const server = await startServer(t);
    arrange(server);
    const { status, stderr } = await agent(server, "await new Promise((done) => setTimeout(done, 100))", 0.1);
    assert.equal(status, 0);
    assert.match(stderr, /the process exited before they were delivered; 1 so far/);
  });
}

const terminate = 'setInterval(() => {}, 1000); setImmediate(() => process.kill(process.pid, "SIGTERM"))';

for (const signal of ["SIGTERM", "SIGINT"]) {
  test(`an unhandled ${signal} stops open runs, delivers, and takes its course`, async (t) => {
    const server = await startServer(t);
    const ending = `globalThis.child = run.child(); ${terminate.replace("SIGTERM", signal)}`;
    assert.equal((await agent(server, ending)).status, signal);
    const stops = new Map(
      server.ofType("run_stopped").map((stop) => [stop.run_id, [stop.cause, stop.detail]]),
    );
    assert.deepEqual([...stops.values()], Array(2).fill(["aborted", signal]));
  });
}

test("a program that handles SIGTERM finishes its run as it likes", async (t) => {
  const server = await startServer(t);
  const handler = 'process.once("SIGTERM", () => setTimeout(() => { run.stop(); process.exit(3) }, 20));';
  assert.equal((await agent(server, handler + terminate)).status, 3);
  assert.equal(server.ofType("run_stopped")[0]?.cause, "natural");
});

test("a library that kills the process only if it is the sole listener still does", async (t) => {
  const server = await startServer(t);
  const library = `process.on("SIGTERM", function last() {
    if (process.listenerCount("SIGTERM") > 1) process.exit(9);
    process.off("SIGTERM", last).kill(process.pid, "SIGTERM");
  });`;
  assert.equal((await agent(server, library + terminate)).status, "SIGTERM");
});
