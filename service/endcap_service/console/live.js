// The service as it runs: traffic, latency and fallbacks.

import { Call } from "./api.js";
import { bar, sparkline } from "./charts.js";
import { fill, h } from "./dom.js";
import * as format from "./format.js";
import { byRoute, parse, since, summarise } from "./metrics.js";
import { heading, section, table } from "./panels.js";
import { empty, poll, skeleton } from "./states.js";

const POLL_MILLISECONDS = 2000;
const CHART_READINGS = 60;
const FIGURE_READINGS = 5;

const milliseconds = (time) => (Number.isFinite(time) ? `${format.rounded(time)} ms` : format.rounded(time));

const STORE_DOWN = "The store is down. Lists come from the release alone, and writes are refused.";

const GAUGES = [
  ["Requests a second", "rate", format.rounded, ({ requests }) => `${format.count(requests)} since the start`],
  ["Median latency", "median", milliseconds, ({ p99 }) => `99% within ${milliseconds(p99)} since the start`],
  ["Fallback lists", "fallbacks", format.percent, ({ fallbacks }) => `${format.percent(fallbacks)} since the start`],
  ["Errors", "errors", format.percent, ({ failures }) => `${format.counted(failures, "server error")} since the start`],
];

export function live(_, __, signal) {
  const metrics = new Call("metrics");
  const top = h("div.slot", skeleton("gauges", 4));
  const routes = h("div", skeleton("rows", 2));
  const readings = [];

  poll(metrics, top, { signal, interval: POLL_MILLISECONDS }, (text) => {
    const series = parse(text);
    readings.push({ series, time: performance.now() });
    readings.splice(0, readings.length - CHART_READINGS - 1);
    fill(routes, routeTable(byRoute(since(series))));
    return [!series.get("endcap_store_up").value && h("p.warning", STORE_DOWN), gauges(readings)];
  });
  return [
    heading("Live", "The last ten seconds of all this service's workers, charted while you watch."),
    top,
    h("div.card", section({ title: "Routes", note: "Since the service started", call: metrics }, routes)),
  ];
}

function between(earlier, later) {
  const summary = summarise(since(later.series, earlier.series));
  return { ...summary, rate: (1000 * summary.requests) / (later.time - earlier.time) };
}

function gauges(readings) {
  const latest = readings.at(-1);
  const recent = between(readings.at(-1 - FIGURE_READINGS) ?? readings[0], latest);
  const steps = readings.slice(1).map((reading, at) => between(readings[at], reading));
  const overall = summarise(since(latest.series));
  return h(
    "div.gauges",
    GAUGES.map(([title, name, written, note]) =>
      h(
        "section.card.gauge",
        { "aria-label": title },
        h("h2", title),
        Number.isFinite(recent[name]) ? h("b", written(recent[name])) : h("b.idle", steps.length ? "Idle" : "…"),
        h("small", note(overall)),
        sparkline(steps.map((step) => step[name])),
      ),
    ),
  );
}

function routeTable(routes) {
  if (!routes.length) return empty("No request yet", "Routes appear here once they are called.");
  return table(
    ["Route", "Requests", "Median", "99th percentile", "Errors"],
    routes.map(({ route, requests, median, p99, errors }) => [
      h("code", route),
      bar(format.count(requests), requests, routes[0].requests),
      milliseconds(median),
      milliseconds(p99),
      format.percent(errors),
    ]),
  );
}
