// A key's usage, with a column for each day. It is asked for again while the page is in view.

import { KeyFault, call } from "./api.js";
import { bar, byId, dollars, element, faint, legend, number, percent } from "./dom.js";
import { table } from "./table.js";

const DAY = 86_400_000, EVERY = 15_000; // milliseconds

let pending = new AbortController(), timer, shown;

export function watchUsage(pause) {
  byId("usage-section").hidden = true;
  refreshIn(pause);
}

function refreshIn(pause) {
  clearTimeout(timer);
  pending.abort();
  timer = setTimeout(refresh, pause, (pending = new AbortController()).signal);
}

async function refresh(signal) {
  const days = Array.from({ length: 30 }, (_, n) => new Date(Date.now() - (29 - n) * DAY).toISOString().slice(0, 10));
  const replies = await Promise.all([call(`v1/usage?limit=1&from=${days[0]}`, signal), call("v1/balance", signal)]).catch((error) => error);
  if (signal.aborted) return;
  byId("usage-section").hidden = replies instanceof KeyFault;
  if (replies instanceof KeyFault) return;
  const state = JSON.stringify([days[0], replies.message ?? replies]);
  if (state !== shown) byId("usage").replaceChildren(...(replies instanceof Error ? [replies.message] : usage(...replies, days)));
  shown = state;
  if (!document.hidden) refreshIn(EVERY);
}

function usage({ totals, by_date: used, by_miss_cause: causes }, balance, days) {
  const left = balance.prepaid ? ` ${dollars(balance.balance_usd)} is left.` : "";
  if (!totals.requests) return [element("p", { className: "faint" }, `No generations yet. Counts are free, and are not logged.${left}`)];
  const most = Math.max(1, ...used.map((day) => day.input_tokens));
  const shares = (day) => [["cached", day.cached_tokens / most], ["uncached", (day.input_tokens - day.cached_tokens) / most]];
  const column = (day) => element("div", { title: day ? `${day.date}: ${number(day.cached_tokens)} of ${number(day.input_tokens)} cached` : "" },
    day && shares(day).map(([className, share]) => element("div", { className, style: { height: `${100 * share}%` } })));
  const figure = (heading, name) => ({ heading, className: "number wide", key: (day) => day[name], cell: (day) => number(day[name]) });
  const columns = [
    { heading: "Day", key: (day) => day.date, cell: (day) => day.date },
    { heading: "", className: "bar", cell: (day) => bar(...shares(day)) },
    figure("Cached", "cached_tokens"),
    figure("All input", "input_tokens"),
  ];
  return [
    element("p", {}, `${number(totals.requests)} generations cost ${dollars(totals.cost_usd)}. `,
      `${percent(totals.cache_hit_rate)} of their input was cached, which saved ${dollars(totals.saved_usd)}.${left}`),
    legend([["cached", "Cached input"], ["uncached", "Uncached input"]]),
    element("div", { className: "axis" }, faint(`${number(most)} tokens`)),
    element("div", { className: "chart", role: "img", ariaLabel: "Input for each day. The table below has the figures." },
      days.map((date) => column(used.find((day) => day.date === date)))),
    element("div", { className: "axis" }, faint(days[0]), faint(`${days.at(-1)} (UTC)`)),
    table("days", columns, used, { sort: ["Day", -1], shown: 3 }),
    ...misses(causes.filter((cause) => cause.miss_cause)),
  ];
}

function misses(causes) {
  const item = ({ miss_cause: name, miss_place: place, advice, requests, lost_tokens: tokens, lost_usd: lost }) => element("li", {},
    element("strong", {}, name), place && ` at ${place}`, `: ${number(requests)} ${requests === 1 ? "call" : "calls"}`,
    tokens > 0 && ` lost ${dollars(lost)} (${number(tokens)} tokens)`, element("br", {}), faint(advice));
  return causes.length ? [element("h3", {}, "Why the cache missed"), element("ol", { id: "misses" }, causes.map(item))] : [];
}

addEventListener("focus", () => refreshIn(0));
addEventListener("visibilitychange", () => document.hidden || refreshIn(0));
