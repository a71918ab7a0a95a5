// An answer of /v1/inspect, as elements.

import { bar, dollars, element, faint, legend, number, percent } from "./dom.js";
import { codePoint, marked } from "./marks.js";
import { table } from "./table.js";

const KINDS = { system: "System", tool: "Tools", message: "Messages", image: "Images", framing: "Template" };
const FORMATS = { chat: "Chat Completions", messages: "Anthropic Messages", responses: "Responses" };

export const warning = (text) => element("p", { className: "warning" }, text);
export const counting = () => element("p", { className: "figure faint" }, "Counting…");

export function summary(answer, aboutModel) {
  const { tokens, model, format, context_window: window, left_out: lost, forecast, generation_refusal: refusal } = answer;
  const notes = [`Read as ${FORMATS[format] ?? "plain text"}.`, window && `It takes ${tokens && tokens < window / 1000 ? "under 0.1%" : percent(tokens / window)} of a window of ${number(window)}.`];
  if (forecast) notes.push(`${forecast.cached_tokens ? number(forecast.cached_tokens) : "None"} would be cached now.`);
  if (forecast?.uncached_input_cost_usd) {
    const without = forecast.cached_tokens ? `, in place of ${dollars(forecast.uncached_input_cost_usd)}` : "";
    notes.push(`The input costs ${dollars(forecast.input_cost_usd)}${without}.`);
  }
  const warnings = [
    aboutModel,
    window && tokens >= window && "It is too long for the model's window.",
    lost.length && `The chat template has no place for this request's ${lost.join(" or ")}, so the count leaves them out.`,
    refusal && `The count holds, but this service would refuse to generate: ${refusal}`,
  ];
  return [
    element("p", {}, element("strong", { className: "figure" }, number(tokens)), ` tokens on ${model}`),
    element("p", { className: "faint" }, notes.filter(Boolean).join(" ")),
    ...warnings.filter(Boolean).map(warning),
  ];
}

export function parts(all) {
  const sum = (some) => some.reduce((total, part) => total + part.tokens, 0);
  const sums = Object.keys(KINDS).map((kind) => [kind, sum(all.filter((part) => part.type === kind))]).filter(([, tokens]) => tokens);
  const most = Math.max(1, ...all.map((part) => part.tokens));
  const columns = [
    { heading: "#", className: "place faint", key: (part) => part.place, cell: (part) => number(part.place) },
    { heading: "Part", key: (part) => `${kindOf(part)} ${part.name ?? ""}`, cell: partLabel },
    { heading: "", className: "bar", cell: (part) => bar([part.type, part.tokens / most]) },
    { heading: "Tokens", className: "number", key: (part) => part.tokens, cell: (part) => number(part.tokens) },
  ];
  return [
    element("div", { className: "whole" }, bar(...sums.map(([kind, tokens]) => [kind, tokens / sum(all)]))),
    legend(sums.map(([kind, tokens]) => [kind, `${KINDS[kind]} ${number(tokens)}`])),
    table("parts", columns, all.map((part, n) => ({ ...part, place: n + 1 })), { sort: ["Tokens", -1], shown: 8 }),
  ];
}

const kindOf = ({ type, role }) => (type === "framing" ? "the template's own framing" : role === "tool" ? "result" : role ?? type);

// A name is shown whole, since tools' names often differ only at the end.
function partLabel(part) {
  const { name, preview, path = "" } = part;
  return element("div", { className: "label", title: path },
    element("span", {}, kindOf(part), name && [" ", element("bdi", { className: "faint" }, name)]),
    preview && element("bdi", { className: "faint preview" }, preview));
}

export function divergence(found, aboutModels) {
  const first = aboutModels ? [warning(aboutModels)] : [];
  if (!found) {
    const same = aboutModels ? "Nothing else differs." : "No divergence: this request goes on from the one before, and can reuse its cache.";
    return [...first, element("p", {}, same)];
  }
  const { cause, detail, token, place, excerpt, cached_tokens_lost: lost, lost_usd: money } = found;
  const where = place ? `, in ${place.path}${place.in === "previous" ? " of the earlier request" : ""}` : "";
  const side = (name, tag, text) => [
    element("dt", { className: "faint" }, name),
    element("dd", { className: "excerpt" }, marked(excerpt.shared), element(tag, {}, marked(text))),
  ];
  return [
    ...first,
    element("p", {}, element("strong", {}, detail), " ", faint(cause)),
    element("p", {}, `They part at token ${number(token)}${where}. ${number(lost)} cached tokens are lost`, money ? `, which costs ${dollars(money)} more.` : "."),
    element("dl", {}, side("Before", "del", excerpt.previous), side("Now", "ins", excerpt.request)),
    ...lookalikes(excerpt),
  ];
}

// Outside plain letters and signs, two characters can differ and look the same.
function lookalikes({ previous, request }) {
  const isPlain = !previous || !request || [previous, request].every((text) => /^[!-~]/.test(text));
  return isPlain ? [] : [element("p", { className: "faint" }, `The first character that differs was ${codePoint(previous)}, and is now ${codePoint(request)}.`)];
}
