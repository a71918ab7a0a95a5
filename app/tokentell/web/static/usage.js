// A key's usage, with a column for each day.

import { barTable, dollars, element, faint, folded, legend, number, percent } from "./dom.js";

const DAY = 86_400_000;

export const lastDays = (count) => Array.from({ length: count }, (_, n) => new Date(Date.now() - (count - 1 - n) * DAY).toISOString().slice(0, 10));

export function usage({ totals, by_date: used, by_miss_cause: causes }, balance, days) {
  const left = balance.prepaid ? ` ${dollars(balance.balance_usd)} is left.` : "";
  if (!totals.requests) return [element("p", { className: "faint" }, `No generations yet. Counts are free, and are not logged.${left}`)];
  const most = Math.max(1, ...used.map((day) => day.input_tokens));
  const describe = (day) => `${day.date}: ${number(day.cached_tokens)} of ${number(day.input_tokens)} cached`;
  const share = (className, tokens) => element("div", { className, style: { height: `${(100 * tokens) / most}%` } });
  const column = (day) => day
    ? element("div", { title: describe(day) }, share("cached", day.cached_tokens), share("uncached", day.input_tokens - day.cached_tokens))
    : element("div", {});
  return [
    element("p", {}, `${number(totals.requests)} generations cost ${dollars(totals.cost_usd)}. `,
      `${percent(totals.cache_hit_rate)} of their input was cached, which saved ${dollars(totals.saved_usd)}.${left}`),
    legend([["cached", "Cached input"], ["uncached", "Uncached input"]]),
    element("div", { className: "axis" }, faint(`${number(most)} tokens`)),
    element("div", { className: "chart", role: "img", ariaLabel: "Input for each day. The table below has the figures." },
      ...days.map((date) => column(used.find((day) => day.date === date)))),
    element("div", { className: "axis" }, faint(days[0]), faint(`${days.at(-1)} (UTC)`)),
    folded("As a table", () => barTable(used.map((day) => ({ label: [describe(day)], kind: "uncached", value: day.input_tokens })))),
    ...misses(causes.filter((cause) => cause.miss_cause)),
  ];
}

function misses(causes) {
  const item = ({ miss_cause: name, miss_place: place, advice, requests, lost_tokens: tokens, lost_usd: lost }) => element("li", {},
    element("strong", {}, name), place && ` at ${place}`, `: ${number(requests)} ${requests === 1 ? "call" : "calls"}`,
    tokens > 0 && ` lost ${dollars(lost)} (${number(tokens)} tokens)`, element("br", {}), faint(advice));
  return causes.length ? [element("h3", {}, "Why the cache missed"), element("ol", { id: "misses" }, ...causes.map(item))] : [];
}
