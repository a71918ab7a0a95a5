// One request in each format. A clock in its system text is what spoils the cache.

const JARS = ["plum jam", "honey", "pickles", "olives", "mustard", "lentils", "apricots"];
const STOCK = Array.from({ length: 170 }, (_, n) => `Shelf ${n + 1}: ${(n % 9) + 1} jars of ${JARS[n % 7]}`).join("\n");
const QUESTION = { role: "user", content: "How much honey is left?" };
const TOOL = { name: "stock", description: "Lists the jars on every shelf of a room" };
const SCHEMA = { type: "object", properties: { room: { type: "string" } } };
const ARGUMENTS = { room: "cellar" };

const REQUESTS = {
  chat: (system) => ({
    messages: [
      { role: "system", content: system },
      QUESTION,
      { role: "assistant", content: "I will look.", tool_calls: [{ id: "call_1", function: { name: "stock", arguments: JSON.stringify(ARGUMENTS) } }] },
      { role: "tool", tool_call_id: "call_1", content: STOCK },
    ],
    tools: [{ type: "function", function: { ...TOOL, parameters: SCHEMA } }],
  }),
  messages: (system) => ({
    system,
    messages: [
      QUESTION,
      { role: "assistant", content: [{ type: "tool_use", id: "call_1", name: "stock", input: ARGUMENTS }] },
      { role: "user", content: [{ type: "tool_result", tool_use_id: "call_1", content: STOCK }] },
    ],
    tools: [{ ...TOOL, input_schema: SCHEMA }],
  }),
  responses: (instructions) => ({
    instructions,
    input: [
      QUESTION,
      { type: "function_call", call_id: "call_1", name: "stock", arguments: JSON.stringify(ARGUMENTS) },
      { type: "function_call_output", call_id: "call_1", output: STOCK },
    ],
    tools: [{ type: "function", ...TOOL, parameters: SCHEMA }],
  }),
};

export function example(format) {
  if (format === "text") return { request: "Seven jars of plum jam.\n七罐李子酱。🫙\nسبع جرار من مربى البرقوق.", previous: "" };
  const at = (time) => JSON.stringify((REQUESTS[format] ?? REQUESTS.chat)(`You run a pantry. It is ${time}. Be brief.`), null, 2);
  return { request: at("09:42"), previous: at("09:41") };
}
