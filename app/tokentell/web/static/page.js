// The form, and the calls that follow each change to it.

import * as views from "./answer.js";
import { byId, element } from "./dom.js";
import { example } from "./examples.js";
import { showTokens } from "./tokens.js";
import { lastDays, usage } from "./usage.js";

const PAUSE = 250; // milliseconds after the last keystroke
const [key, format, model, request, previous] = ["key", "format", "model", "request", "previous"].map(byId);

let catalogue = [], fallbackModel, wantsAllModels = false, shownExample, pending = new AbortController(), timer;

async function call(path, signal, body) {
  if (!/^[ -~]*$/.test(key.value)) throw new Error("The API key has a character that no key has.");
  const headers = { Authorization: `Bearer ${key.value.trim()}`, "Content-Type": "application/json" };
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body, signal });
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error.message);
  return reply;
}

// A request is sent as it was typed: parsing it here would reorder keys and change numbers.
function inspect(signal, fields, typed) {
  const added = Object.entries(typed).map(([name, text]) => `,"${name}":${text}`).join("");
  return call("v1/inspect", signal, `${JSON.stringify(fields).slice(0, -1)}${added}}`);
}

function parsed(box, name) {
  try {
    const value = JSON.parse(box.value.trim());
    if (value?.constructor !== Object) throw new Error("it must be an object");
    return value;
  } catch (error) {
    throw new Error(`${name} is not JSON: ${error.message}. For plain text, change the format.`);
  }
}

function question() {
  if (format.value === "text") return [{ model: model.value || fallbackModel, text: request.value }, {}];
  const boxes = [[request, "The request"], ...(previous.value.trim() ? [[previous, "The request before it"]] : [])];
  const served = catalogue.flatMap((item) => [item.id, ...item.aliases]).map((name) => name.toLowerCase());
  const [named, namedBefore] = boxes.map(([box, name]) => parsed(box, name).model?.toString().toLowerCase());
  const changed = named && namedBefore && named !== namedBefore; // one model for both would hide that
  const own = changed ? null : served.includes(named) ? named : fallbackModel;
  const typed = Object.fromEntries(boxes.map(([box]) => [box.id, box.value.trim()]));
  return [{ format: format.value, model: model.value || own }, typed];
}

async function showAnswer(signal) {
  const [fields, typed] = question();
  const answer = await inspect(signal, { ...fields, include: ["ids", "pieces"] }, typed);
  byId("summary").replaceChildren(...views.summary(answer));
  byId("parts-section").hidden = !typed.request;
  byId("parts").replaceChildren(...views.parts(answer.parts));
  byId("divergence-section").hidden = !typed.previous;
  byId("divergence").replaceChildren(...views.divergence(answer.divergence));
  showTokens(byId("tokens"), answer);
  showProblem("");
  delete typed.previous;
  await showOtherModels(signal, answer.model, fields, typed);
}

async function showOtherModels(signal, chosen, fields, typed) {
  const models = catalogue.filter((item) => item.loaded || wantsAllModels || item.id === chosen).map((item) => item.id);
  const more = catalogue.length - models.length;
  Object.assign(byId("more-models"), { hidden: !more, textContent: `Download and count ${more} more` });
  try {
    byId("models").replaceChildren(views.models((await inspect(signal, { ...fields, models }, typed)).models, chosen));
  } catch (error) {
    if (!signal.aborted) byId("models").replaceChildren(error.message);
  }
}

async function loadCatalogue(signal) {
  catalogue = (await call("v1/models", signal)).data.filter((item) => item.endpoints.includes("/v1/inspect"));
  const smallestFirst = catalogue.toSorted((a, b) => (a.context_window ?? 1e9) - (b.context_window ?? 1e9));
  const loaded = catalogue.filter((item) => item.loaded);
  fallbackModel = (loaded.find((item) => item.pricing.input_per_million_usd !== null) ?? loaded[0] ?? smallestFirst[0])?.id;
  const options = catalogue.map(({ id }) => element("option", { value: id }, id));
  model.replaceChildren(element("option", { value: "" }, "The request's own, or a default"), ...options);
}

async function showUsage() {
  const days = lastDays(30), asked = key.value;
  const replies = await Promise.all([call(`v1/usage?limit=1&from=${days[0]}`), call("v1/balance")]).catch((error) => error);
  if (asked !== key.value) return;
  byId("usage").replaceChildren(...(replies instanceof Error ? [replies.message] : usage(...replies, days)));
  byId("usage-section").hidden = false;
}

function showProblem(message) {
  Object.assign(byId("problem"), { hidden: !message, textContent: message });
  for (const panel of ["results", "models-section"].map(byId)) {
    panel.classList.toggle("stale", Boolean(message));
    panel.hidden &&= Boolean(message);
  }
}

async function refresh() {
  pending.abort();
  const { signal } = (pending = new AbortController());
  if (!key.value.trim()) return showProblem("Paste an API key above. `tokentell keys create` makes one, and it stays in this tab.");
  try {
    if (!catalogue.length) await loadCatalogue(signal).then(() => void showUsage());
    await showAnswer(signal);
  } catch (error) {
    if (!signal.aborted) showProblem(error.message);
  }
}

function refreshSoon() {
  clearTimeout(timer);
  timer = setTimeout(refresh, PAUSE);
}

// An example is replaced only while nobody has typed over it.
function showFormat() {
  const isText = format.value === "text", next = example(format.value);
  if (!shownExample || (request.value === shownExample.request && previous.value === shownExample.previous)) {
    shownExample = next;
    [request.value, previous.value] = [next.request, next.previous];
  }
  request.dir = isText ? "auto" : "ltr";
  byId("request-label").textContent = isText ? "Text" : "Request";
  byId("previous-field").hidden = isText;
  refresh();
}

function takeKey() {
  const linked = new URLSearchParams(location.hash.slice(1)).get("key");
  if (linked) history.replaceState(null, "", location.pathname);
  key.value = linked ?? key.value;
  sessionStorage.setItem("key", key.value);
  catalogue = [];
  byId("usage-section").hidden = true;
  refreshSoon();
}

key.addEventListener("input", takeKey);
addEventListener("hashchange", takeKey);
format.addEventListener("change", showFormat);
model.addEventListener("change", refresh);
previous.addEventListener("input", refreshSoon);
request.addEventListener("input", refreshSoon);
request.addEventListener("paste", () => {
  if (previous.value === shownExample.previous) previous.value = shownExample.previous = "";
});
byId("more-models").addEventListener("click", () => {
  wantsAllModels = true;
  byId("models").replaceChildren("Downloading…");
  refresh();
});

key.value = sessionStorage.getItem("key") ?? "";
takeKey();
clearTimeout(timer);
showFormat();
if (!key.value) key.focus();
