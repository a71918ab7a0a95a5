// The fields. They outlast a reload, and hold an example until the user writes in one.

import { byId, element } from "./dom.js";
import { example } from "./examples.js";

export const [key, format, model, request, previous] = ["key", "format", "model", "request", "previous"].map(byId);

let isExample = false, isSaved = true;

export function restore() {
  const { model: chosen = "", isExample: wasExample = true, ...fields } = JSON.parse(sessionStorage.getItem("form") ?? "{}");
  key.value = sessionStorage.getItem("key") ?? "";
  for (const [id, value] of Object.entries(fields)) byId(id).value = value;
  listModels(chosen ? [chosen] : [], chosen);
  isExample = wasExample;
  followFormat();
}

// The link that the first start prints has the key after its #.
export function takeKey() {
  const linked = new URLSearchParams(location.hash.slice(1)).get("key");
  if (linked) history.replaceState(null, "", location.pathname);
  key.value = linked ?? key.value;
  sessionStorage.setItem("key", key.value);
}

export function save() {
  const fields = Object.fromEntries([format, model, request, previous].map((field) => [field.id, field.value]));
  sessionStorage.removeItem("form"); // should the new one be too large, the old must not come back
  try {
    sessionStorage.setItem("form", JSON.stringify({ ...fields, isExample }));
    isSaved = true;
  } catch {
    isSaved = false;
  }
}

// A chosen model stays in the list, so that a key which lacks it gets an error and not another model's count.
export function listModels(ids, chosen = model.value) {
  const options = [...new Set([...ids, chosen])].filter(Boolean).map((id) => element("option", { value: id }, id));
  model.replaceChildren(element("option", { value: "" }, "The request's own, or a default"), ...options);
  model.value = chosen;
}

export function followFormat() {
  const isText = format.value === "text";
  isExample ||= !request.value && !previous.value;
  if (isExample) ({ request: request.value, previous: previous.value } = example(format.value));
  request.dir = isText ? "auto" : "ltr";
  byId("request-label").textContent = isText ? "Text" : "A request, a list of messages or a curl command";
  byId("previous-field").hidden = isText;
  byId("example-note").hidden = !isExample;
}

// The other half of the example goes, or it would be compared with the user's own request.
export function leaveExample(edited) {
  if (isExample) (edited === request ? previous : request).value = "";
  isExample = false;
  byId("example-note").hidden = true;
}

addEventListener("beforeunload", (event) => isSaved || event.preventDefault());
