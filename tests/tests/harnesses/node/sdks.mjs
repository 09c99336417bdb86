// Calls each API through its official SDK, whole and streamed, and prints `API MODE: TEXT` for each.

import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI } from "@google/genai";
import OpenAI from "openai";

/** @type {{role: "user", content: string}[]} */
const messages = [{ role: "user", content: "Say hello." }];

const openai = new OpenAI();
const chat = { model: "gpt-5.5", messages };
console.log("chat whole:", (await openai.chat.completions.create(chat)).choices[0].message.content);
console.log("chat streamed:", await openai.chat.completions.stream(chat).finalContent());

const responses = { model: "gpt-6.2-sol", input: messages };
console.log("responses whole:", (await openai.responses.create(responses)).output_text);
console.log("responses streamed:", (await openai.responses.stream(responses).finalResponse()).output_text);

const anthropic = new Anthropic();
const message = { model: "claude-sonnet-5-5", max_tokens: 1000, messages };
const blocks = (await anthropic.messages.create(message)).content;
console.log("anthropic whole:", blocks.find((block) => block.type === "text")?.text);
console.log("anthropic streamed:", await anthropic.messages.stream(message).finalText());

const google = new GoogleGenAI({});
const contents = { model: "gemini-3.8-flash", contents: "Say hello." };
console.log("gemini whole:", (await google.models.generateContent(contents)).text);
let streamed = "";
for await (const chunk of await google.models.generateContentStream(contents)) streamed += chunk.text ?? "";
console.log("gemini streamed:", streamed);
