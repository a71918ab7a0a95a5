// One input on several models, the cheapest first. A model that would not take it as it is comes after the others.

import { bar, dollars, element, number } from "./dom.js";
import { table } from "./table.js";

export function modelsTable(counts, items, answer) {
  const hasImages = answer.parts.some((part) => part.type === "image");
  const rows = counts.map((count, n) => describe(count, items[n], hasImages));
  rows.sort((a, b) => a.flaws.length - b.flaws.length || (a.cost ?? Infinity) - (b.cost ?? Infinity) || a.tokens - b.tokens);
  const most = Math.max(1, ...rows.map((row) => row.tokens));
  const cheapest = rows.filter((row) => !row.flaws.length && row.cost !== null && row.cost === rows[0].cost);
  const tag = (className, text) => [" ", element("span", { className: `tag ${className}` }, text)];
  const label = (row) => [
    row.model,
    ...(cheapest.includes(row) && cheapest.length < rows.length ? tag("good", "cheapest") : []),
    ...row.flaws.flatMap((flaw) => tag("bad", flaw)),
  ];
  return table("models", [
    { heading: "Model", key: (row) => row.model, cell: label },
    { heading: "", className: "bar", cell: (row) => bar([row.model === answer.model ? "chosen" : "model", row.tokens / most]) },
    { heading: "Tokens", className: "number", key: (row) => row.tokens ?? Infinity, cell: (row) => (row.tokens === null ? "–" : number(row.tokens)) },
    { heading: "Input cost", className: "number wide", key: (row) => rows.indexOf(row), cell: (row) => (row.cost === null ? "–" : dollars(row.cost)) },
  ], rows, { sort: ["Input cost", 1] });
}

function describe({ model, tokens, error, left_out: lost }, { context_window: window, pricing, capabilities }, hasImages) {
  const price = pricing.input_per_million_usd;
  const flaws = error ? [error] : [
    window && tokens >= window && `too long for its window of ${number(window)}`,
    lost && `leaves out the ${lost.join(" and ")}`,
    hasImages && !capabilities.vision && "cannot see images",
  ];
  return { model, tokens, cost: price === null || error ? null : (tokens * price) / 1e6, flaws: flaws.filter(Boolean) };
}
