// What a box holds: a request's body, a list of messages, a curl command, or plain text.

import { isCurl, readCurl } from "./curl.js";
import { jsonFault } from "./json_fault.js";

const NAMES = { request: "The request", previous: "The request before it" };
const CONTENT = ["messages", "input", "instructions", "previous_response_id"];
const CUT_SHORT = "the body ends too early, perhaps at an apostrophe, which the shell needs written as '\\''";
const FENCE = /^(\s*```\w*\n)(.*)```\s*$/s;

export class JsonFault extends Error {
  constructor(box, position, cause) {
    const lines = box.value.slice(0, position).split("\n"), place = `line ${lines.length}, column ${lines.at(-1).length + 1}`;
    super(`${NAMES[box.id]} is not JSON at ${place}: ${cause}. To count it as it is, choose the format Plain text.`);
    Object.assign(this, { box, position });
  }
}

// Returns `text`, or a request's `json`, its `format` and the `model` that it names.
export function readBox(box, chosenFormat) {
  const [, fence = "", content = box.value] = FENCE.exec(box.value) ?? [];
  const mayBeText = chosenFormat === "auto" && box.id === "request";
  if (chosenFormat === "text" || (mayBeText && !isCurl(content) && !/^\s*[{[]/.test(content))) return { text: box.value };
  const start = content.length - content.trimStart().length;
  const { format = "auto", pieces } = isCurl(content) ? readCurl(content) : { pieces: [{ text: content.trim(), start }] };
  const json = pieces.map((piece) => piece.text).join("");
  let body;
  try {
    body = JSON.parse(json);
  } catch {
    const { position, cause } = jsonFault(json);
    const isCutShort = isCurl(content) && position === json.length;
    throw new JsonFault(box, fence.length + placeOf(position, pieces), isCutShort ? CUT_SHORT : cause);
  }
  const model = typeof body?.model === "string" ? body.model : "";
  if (mayBeText && typeof body?.text === "string" && Object.keys(body).length === 1 + Boolean(model)) return { text: body.text, model };
  if (!Array.isArray(body) && !CONTENT.some((name) => body?.[name] !== undefined)) {
    throw new Error(`${NAMES[box.id]} has no "messages" or "input". Paste a request's body, or a list of messages.`);
  }
  return { json, model, format: chosenFormat === "auto" ? format : chosenFormat };
}

function placeOf(position, pieces) {
  for (const piece of pieces) {
    if (position < piece.text.length || piece === pieces.at(-1)) return piece.start + position;
    position -= piece.text.length;
  }
}

// A browser scrolls to the caret only when a box takes the focus.
export function putCaret({ box, position }) {
  box.blur();
  box.setSelectionRange(position, position);
  box.focus();
}
