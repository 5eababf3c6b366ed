// The story of libraries.py, played by the AI SDK.
// Usage, in sdk/typescript: node --input-type=module - FOLDER < ai-sdk.mjs
import { writeFileSync } from "node:fs";
import { isStepCount, readUIMessageStream, simulateReadableStream, streamText, tool } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { z } from "zod";

const prompt = "Find the refund policy.";
const first = [["search", { q: "refunds" }], ["open_page", { page: 9 }]];
const turns = [first, ...Array(5).fill([["search", { q: "returns" }]]), []];
const usage = { inputTokens: { total: 100, cacheRead: 60 }, outputTokens: { total: 20 } };
const text = ["start", "delta", "end"].map((step) => ({ type: `text-${step}`, id: "t", delta: "I give up." }));

const model = new MockLanguageModelV4({
  doStream: turns.map((calls, turn) => {
    const parts = calls.map(([toolName, input], place) => ({
      type: "tool-call", toolCallId: `call_${turn}_${place}`, toolName, input: JSON.stringify(input),
    }));
    const finish = { type: "finish", usage, finishReason: { unified: calls.length ? "tool-calls" : "stop" } };
    return { stream: simulateReadableStream({ chunks: [...(calls.length ? parts : text), finish] }) };
  }),
});
const tools = {
  search: tool({
    inputSchema: z.object({ q: z.string() }),
    execute: ({ q }) => (q === "refunds" ? "Refunds are paid within five working days." : "No results."),
  }),
  open_page: tool({
    inputSchema: z.object({ page: z.number() }),
    execute: ({ page }) => Promise.reject(new Error(`Page ${page} does not exist`)),
  }),
};

const result = streamText({ model, tools, prompt, stopWhen: isStepCount(9) });
let answer;
for await (answer of readUIMessageStream({ stream: result.toUIMessageStream() }));
const save = (name, messages) => writeFileSync(`${process.argv[2]}/${name}.jsonl`, `${JSON.stringify(messages)}\n`);
save("ai-sdk-ui", [{ id: "m1", role: "user", parts: [{ type: "text", text: prompt }] }, answer]);
save("ai-sdk-model", [{ role: "user", content: prompt }, ...(await result.responseMessages)]);
