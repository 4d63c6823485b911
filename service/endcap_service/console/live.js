// The service as it runs: traffic, latency, fallbacks and A/B results.

import { adminCall, Call } from "./api.js";
import { bar, interval, sparkline } from "./charts.js";
import { fill, h, pause } from "./dom.js";
import * as format from "./format.js";
import { byRoute, parse, since, summarise } from "./metrics.js";
import { heading, section, table } from "./panels.js";
import { empty, failure, skeleton } from "./states.js";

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
  const experiments = adminCall("experiments");
  const top = h("div.slot", skeleton("gauges", 4));
  const routes = h("div", skeleton("rows", 2));
  const tests = h("div", skeleton("rows", 2));
  const readings = [];

  poll(metrics, top, signal, (text) => {
    const series = parse(text);
    readings.push({ series, time: performance.now() });
    readings.splice(0, readings.length - CHART_READINGS - 1);
    fill(routes, routeTable(byRoute(since(series))));
    return [!series.get("endcap_store_up").value && h("p.warning", STORE_DOWN), gauges(readings)];
  });
  poll(experiments, tests, signal, (reply) =>
    reply.experiments.length
      ? reply.experiments.map(experimentTable)
      : empty(
          "No A/B test is set up",
          "Give one its arms under [experiments] in endcap.toml, and restart the service.",
        ),
  );
  return [
    heading("Live", "The last ten seconds of all this service's workers, charted while you watch."),
    top,
    h(
      "div.card",
      section({ title: "A/B tests", note: "Shares of people, with 95% intervals", call: experiments }, tests),
    ),
    h("div.card", section({ title: "Routes", note: "Since the service started", call: metrics }, routes)),
  ];
}

/** Keeps an element up to date, until the view is left or the key is refused. A hidden tab makes no calls. */
async function poll(call, element, signal, render) {
  for (; !signal.aborted; await pause(POLL_MILLISECONDS)) {
    if (document.hidden) continue;
    try {
      fill(element, render(await call.send()));
    } catch (error) {
      fill(element, failure(error));
      if (error.status === 401 || error.status === 403) return;
    }
  }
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

function experimentTable({ experiment, arms }) {
  function rate(arm, name) {
    if (!arm[name]) return h("small", "Nobody yet");
    const { rate, low, high } = arm[name];
    const text = [format.percent(rate), h("small", `${format.percent(low)} to ${format.percent(high)}`)];
    return interval(text, arm[name], Math.max(...arms.map((each) => each[name]?.high ?? 0)));
  }
  return [
    h("h3", experiment),
    table(
      ["Arm", "People", "Clicked", "Purchased"],
      arms.map((arm) => [
        [arm.arm, h("small", `${format.percent(arm.share)} of traffic`)],
        format.count(arm.people),
        rate(arm, "click_rate"),
        rate(arm, "purchase_rate"),
      ]),
    ),
  ];
}
