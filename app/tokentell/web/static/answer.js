// An answer of /v1/inspect, as elements.

import { barTable, dollars, element, faint, folded, legend, number, percent } from "./dom.js";

const KINDS = { system: "System", tool: "Tools", message: "Messages", image: "Images", framing: "Template" };
const LARGEST = 8;

export function summary({ tokens, model, context_window: window, context_share: share, left_out: lost, forecast }) {
  const count = element("p", {}, element("strong", { className: "figure" }, number(tokens)), ` tokens on ${model}`);
  const notes = [window && `${percent(share)} of its window of ${number(window)}.`];
  if (lost.length) notes.push(`The chat template has no place for this request's ${lost.join(" or ")}, so the count leaves them out.`);
  if (forecast) notes.push(`${forecast.cached_tokens ? number(forecast.cached_tokens) : "None"} would be cached now.`);
  if (forecast?.uncached_input_cost_usd) {
    const without = forecast.cached_tokens ? `, in place of ${dollars(forecast.uncached_input_cost_usd)}` : "";
    notes.push(`The input costs ${dollars(forecast.input_cost_usd)}${without}.`);
  }
  return [count, element("p", { className: "faint" }, notes.filter(Boolean).join(" "))];
}

export function parts(all) {
  const sum = (kind) => all.reduce((total, part) => total + (part.type === kind ? part.tokens : 0), 0);
  const sums = Object.keys(KINDS).map((kind) => [kind, sum(kind)]).filter(([, tokens]) => tokens);
  const largest = all.toSorted((a, b) => b.tokens - a.tokens).slice(0, LARGEST);
  const table = (some) => barTable(some.map(partRow), largest[0].tokens);
  return [
    element("div", { className: "track whole" }, ...sums.map(([className, tokens]) => element("div", { className, style: { flexGrow: tokens } }))),
    legend(sums.map(([kind, tokens]) => [kind, `${KINDS[kind]} ${number(tokens)}`])),
    table(all.length > LARGEST ? largest : all),
    ...(all.length > LARGEST ? [folded(`All ${number(all.length)} parts, in order`, () => table(all))] : []),
  ];
}

function partRow({ type, role, name, path, preview, tokens }) {
  const kind = type === "framing" ? "the template's own framing" : role === "tool" ? "result" : role ?? type;
  const label = [kind, " ", element("bdi", { className: "faint" }, [name, preview].filter(Boolean).join(": "))];
  return { label, kind: type, value: tokens, title: path };
}

export function divergence(found) {
  if (!found) return [element("p", {}, "No divergence: this request goes on from the one before, and can reuse its cache.")];
  const { cause, detail, token, place, excerpt, cached_tokens_lost: lost, lost_usd: money } = found;
  const where = place ? `, in ${place.path}${place.in === "previous" ? " of the earlier request" : ""}` : "";
  const side = (name, tag, text) => [
    element("dt", { className: "faint" }, name),
    element("dd", { className: "excerpt" }, visible(excerpt.shared), element(tag, {}, visible(text))),
  ];
  return [
    element("p", {}, element("strong", {}, detail), " ", faint(cause)),
    element("p", {}, `They part at token ${number(token)}${where}. ${number(lost)} cached tokens are lost`, money ? `, which costs ${dollars(money)} more.` : "."),
    element("dl", {}, ...side("Before", "del", excerpt.previous), ...side("Now", "ins", excerpt.request)),
  ];
}

const visible = (text) => text.replaceAll("\n", "↵");

export function models(counts, chosen) {
  return barTable(counts.map(({ model, tokens, error, left_out: lost }) => ({
    label: [model, " ", error && faint(error), lost && faint(`leaves out the ${lost.join(" and ")}`)],
    kind: model === chosen ? "chosen" : "model",
    value: tokens,
    title: error,
  })));
}
