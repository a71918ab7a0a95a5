// The calls that follow each change to the form. No answer is shown beside an input that it is not for.

import * as views from "./answer.js";
import { KeyFault, ServiceFault, inspect } from "./api.js";
import { Catalogue } from "./catalogue.js";
import { button, byId, faint } from "./dom.js";
import * as form from "./form.js";
import { modelsTable } from "./models.js";
import { JsonFault, putCaret, readBox } from "./pasted.js";
import { showTokens } from "./tokens.js";
import { watchUsage } from "./usage.js";

const PAUSE = 250; // milliseconds after the last keystroke

let catalogue, pending = new AbortController(), timer, wantsAllModels = false;

function refresh({ pause = 0, movesCaret = false } = {}) {
  clearTimeout(timer);
  pending.abort();
  const { signal } = (pending = new AbortController());
  showPending();
  timer = setTimeout(() => {
    form.save();
    showAnswer(signal).catch((error) => signal.aborted || showProblem(error, movesCaret));
  }, pause);
}

async function showAnswer(signal) {
  if (!catalogue) {
    catalogue = await Catalogue.load(signal);
    form.listModels(catalogue.items.map((item) => item.id));
  }
  if (!form.request.value && form.format.value !== "text") throw new Error("Paste a request, a list of messages, a curl command or a text.");
  const now = readBox(form.request, form.format.value);
  const before = now.json && form.previous.value.trim() ? readBox(form.previous, form.format.value) : {};
  const { model, note, change } = await catalogue.choose(signal, form.model.value, now.model, before.model);
  const fields = { model, format: now.format, text: now.text }, typed = now.json ? { request: now.json } : {};
  const asked = { ...fields, previous_format: before.format, include: ["ids", "pieces"] };
  const answer = await inspect(signal, asked, before.json ? { ...typed, previous: before.json } : typed);

  byId("summary").replaceChildren(...views.summary(answer, note));
  byId("parts-section").hidden = !now.json;
  byId("parts").replaceChildren(...views.parts(answer.parts));
  byId("divergence-section").hidden = !before.json;
  byId("divergence").replaceChildren(...views.divergence(answer.divergence, change));
  showTokens(byId("tokens"), answer);
  for (const id of ["results", "models-section"]) byId(id).hidden = false;
  byId("results").ariaBusy = "false";
  await showOtherModels(signal, answer, fields, typed);
}

async function showOtherModels(signal, answer, fields, typed) {
  const isAtHand = (item) => item.loaded || item.id === answer.model, panel = byId("models");
  const items = wantsAllModels ? catalogue.items : catalogue.items.filter(isAtHand);
  panel.replaceChildren(faint(wantsAllModels ? "Downloading…" : "Counting…"));
  wantsAllModels = false;
  try {
    const { models } = await inspect(signal, { ...fields, models: items.map((item) => item.id) }, typed);
    items.forEach((item, n) => (item.loaded ||= models[n].tokens !== null));
    panel.replaceChildren(modelsTable(models, items, answer));
  } catch (error) {
    if (signal.aborted) return;
    panel.replaceChildren(views.warning(error.message), button("Try again", refresh));
  }
  const more = catalogue.items.filter((item) => !isAtHand(item)).length;
  if (more) panel.append(button(`Download and count ${more} more`, countAllModels));
}

function countAllModels() {
  wantsAllModels = true;
  refresh();
}

function showPending() {
  for (const id of ["problem", "key-problem"]) byId(id).hidden = true;
  for (const id of ["divergence", "models"]) byId(id).replaceChildren(faint("Counting…"));
  byId("summary").replaceChildren(views.counting());
  byId("results").ariaBusy = "true";
  byId("results").hidden = false;
}

function showProblem(error, movesCaret) {
  const alert = byId(error instanceof KeyFault ? "key-problem" : "problem");
  alert.replaceChildren(error.message);
  if (error instanceof ServiceFault) alert.append(button("Try again", refresh));
  if (error instanceof JsonFault) alert.append(button("Show me", () => putCaret(error)));
  if (error instanceof JsonFault && movesCaret) putCaret(error);
  alert.hidden = false;
  for (const id of ["results", "models-section", "parts-section", "divergence-section"]) byId(id).hidden = true;
  byId("tokens").replaceChildren();
}

function followKey(pause) {
  form.takeKey();
  catalogue = undefined;
  watchUsage(pause);
  refresh({ pause });
}

// The caret goes to a fault after a paste. While somebody types, it is theirs.
function followEdit({ target, inputType = "insertFromPaste", data, isComposing }) {
  form.leaveExample(target);
  refresh({ pause: PAUSE, movesCaret: inputType.startsWith("insertFrom") || (data?.length > 20 && !isComposing) });
}

form.key.addEventListener("input", () => followKey(PAUSE));
form.request.addEventListener("input", followEdit);
form.previous.addEventListener("input", followEdit);
form.model.addEventListener("change", refresh);
form.format.addEventListener("change", () => {
  form.followFormat();
  refresh();
});
addEventListener("hashchange", () => followKey(0));
addEventListener("pagehide", form.save);

form.restore();
followKey(0);
if (!form.key.value) form.key.focus();
