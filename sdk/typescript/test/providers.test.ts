/** The real provider classes on a mock `fetch`, since a scripted model skips their conversions. */

import assert from "node:assert/strict";
import { type TestContext, test } from "node:test";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { type LanguageModel, Output } from "ai";
import { z } from "zod";
import { MODES, type Mode, type Settings } from "./support/modes.ts";
import { connect } from "./support/server.ts";

function provider(...answers: Response[]) {
  return { apiKey: "mock", fetch: async () => answers.shift() ?? assert.fail("asked too often") };
}

const claude = (...answers: Response[]) => createAnthropic(provider(...answers))("claude-sonnet-4-5");
const gpt = (...answers: Response[]) => createOpenAI(provider(...answers))("gpt-4o");

const usage = {
  input_tokens: 100,
  cache_read_input_tokens: 1000,
  cache_creation_input_tokens: 200,
  output_tokens: 50,
};
const opening = { type: "message", id: "m", role: "assistant", model: "claude-sonnet-4-5-20250929", usage };

function message(stop_reason: string): Response {
  return Response.json({ ...opening, content: [{ type: "text", text: "It is" }], stop_reason });
}

const streamed = (...events: object[]) => streamedWith(usage, ...events);

function streamedWith(usage: object, ...events: object[]): Response {
  const all = [
    { type: "message_start", message: { ...opening, usage, content: [] } },
    { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
    { type: "content_block_delta", index: 0, delta: { type: "text_delta", text: "It is" } },
    ...events,
  ];
  const body = all.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");
  return new Response(body, { headers: { "content-type": "text/event-stream" } });
}

function response(part: object, reason?: string): Response {
  return Response.json({
    id: "r",
    created_at: 1,
    model: "gpt-4o-2024-08-06",
    output: [{ type: "message", id: "m", role: "assistant", content: [part] }],
    incomplete_details: reason && { reason },
    usage: { input_tokens: 10, output_tokens: 5 },
  });
}

function failure(status: number, error: object): Response {
  return Response.json({ type: "error", error }, { status, headers: { "retry-after-ms": "1" } });
}

async function report(
  t: TestContext,
  model: LanguageModel,
  mode = "generateText",
  more: Partial<Settings> = {},
) {
  const { server, client, flush } = await connect(t);
  await (MODES[mode] as Mode)(client, {}, { model, ...more }).catch(() => {});
  await flush();
  return { calls: server.ofType("model_call"), cause: server.ofType("run_stopped")[0]?.cause };
}

const ending = [
  { type: "content_block_stop", index: 0 },
  { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: 50 } },
  { type: "message_stop" },
];

for (const [mode, answer] of [
  ["generateText", () => message("end_turn")],
  ["streamText", () => streamed(...ending)],
] as const) {
  test(`${mode}: a failed try and the last answer are both reported, under one name`, async (t) => {
    const overloaded = failure(529, { type: "overloaded_error", message: "Overloaded" });
    const { calls } = await report(t, claude(overloaded, answer()), mode, {
      telemetry: { isEnabled: false },
    });
    assert.deepEqual(
      calls.map((call) => [
        call.model,
        call.error_class,
        call.input_tokens,
        call.cached_tokens,
        call.output_tokens,
      ]),
      [
        ["claude-sonnet-4-5", "AI_APICallError:529", undefined, undefined, undefined],
        ["claude-sonnet-4-5", undefined, 1300, 1000, 50],
      ],
    );
    assert.match(String(calls[1]?.reply), /^[0-9a-f]{16}$/);
    // Dollars a million: 3 for input, 0.30 for a cache read, 3.75 for a cache write and 15 for output.
    assert.equal(Math.round(Number(calls[1]?.cost_usd) * 1e6), 300 + 300 + 750 + 750);
  });

  test(`${mode}: a prompt that overflows the context is a cap`, async (t) => {
    const error = {
      type: "invalid_request_error",
      message: "prompt is too long: 210000 tokens > 200000 maximum",
    };
    assert.equal((await report(t, claude(failure(400, error)), mode)).cause, "token_cap");
  });
}

test("a stream that breaks off is one failed call", async (t) => {
  const broken = streamed({ type: "error", error: { type: "overloaded_error", message: "Overloaded" } });
  const { calls, cause } = await report(t, claude(broken), "streamText", { maxRetries: 0 });
  assert.deepEqual([calls.map((call) => typeof call.error_class), cause], [["string"], "model_error"]);
});

const text = { type: "output_text", text: '{"n":', annotations: [] };
const output = Output.object({ schema: z.object({ n: z.number() }) });

for (const [kind, model, cause, more] of [
  ["Anthropic's output limit", claude(message("max_tokens")), "token_cap"],
  ["Anthropic's context window", claude(message("model_context_window_exceeded")), "token_cap"],
  ["Anthropic's refusal", claude(message("refusal")), "aborted"],
  ["OpenAI's output limit", gpt(response(text, "max_output_tokens")), "token_cap"],
  ["structured output that is cut off", gpt(response(text, "max_output_tokens")), "token_cap", { output }],
  ["OpenAI's filter", gpt(response(text, "content_filter")), "stop_condition"],
  ["OpenAI's refusal", gpt(response({ type: "refusal", refusal: "I can't." })), "stop_condition"],
  [
    "OpenAI's context window",
    gpt(failure(400, { message: "Too long", code: "context_length_exceeded" })),
    "token_cap",
  ],
  ["a filtered prompt", gpt(failure(400, { message: "Filtered", code: "content_filter" })), "stop_condition"],
  ["a wrong key", gpt(failure(401, { message: "Wrong key", code: "invalid_api_key" })), "model_error"],
] as [string, LanguageModel, string, Partial<Settings>?][]) {
  test(`${kind} ends the run as ${cause}`, async (t) => {
    const reported = await report(t, model, "generateText", more);
    assert.deepEqual([reported.cause, reported.calls.length], [cause, 1]);
  });
}

const forAnHour = {
  ...usage,
  cache_creation: { ephemeral_5m_input_tokens: 0, ephemeral_1h_input_tokens: 200 },
};

for (const [mode, answer] of [
  [
    "generateText",
    () => Response.json({ ...opening, usage: forAnHour, content: [], stop_reason: "end_turn" }),
  ],
  ["streamText", () => streamedWith(forAnHour, ...ending)],
] as const) {
  test(`${mode}: a cache write for an hour costs twice the input`, async (t) => {
    const { calls } = await report(t, claude(answer()), mode);
    assert.equal(Math.round(Number(calls[0]?.cost_usd) * 1e6), 300 + 300 + 1200 + 750);
  });
}

for (const [service_tier, cost] of [
  ["default", 0.135],
  ["priority", 0.27],
  ["flex", 0.0675],
] as const) {
  test(`the ${service_tier} tier has its own price`, async (t) => {
    const usage = { input_tokens: 100_000, output_tokens: 1000 };
    const answer = Response.json({ id: "r", created_at: 1, model: "gpt-5", output: [], service_tier, usage });
    const { calls } = await report(t, createOpenAI(provider(answer))("gpt-5"));
    assert.equal(Number(calls[0]?.cost_usd).toFixed(4), cost.toFixed(4));
  });
}
