// Small charts. Each stands beside its figure in text, so a screen reader can skip it.

import { fill, h, svg } from "./dom.js";
import * as format from "./format.js";

/** A figure, and a bar of its share of the largest. */
export const bar = (text, value, largest, tone = "plain") =>
  h(`span.measure.${tone}`, h("b", text), h("span.track", h("i", { "--to": value / largest || 0 })));

/** A figure, and its interval on a scale from `-reach` to `reach`, with a mark at zero. */
export function interval(text, { estimate, low, high }, reach) {
  const place = (value) => 0.5 + value / reach / 2;
  return h(
    "span.measure.interval",
    h("b", text),
    h(
      "span.track",
      h("i", { "--from": place(low), "--to": place(high) }),
      h("i.zero", { "--from": place(0) }),
      h("i.point", { "--from": place(estimate) }),
    ),
  );
}

/** A column for each day's `name`, which may be below zero. Pointing at one gives its figure. */
export function dayPlot(days, name, title, write) {
  const values = days.map((day) => day[name]);
  const total = write(values.reduce((sum, value) => sum + value, 0));
  const highest = Math.max(0, ...values);
  const lowest = Math.min(0, ...values);
  const height = (value) => (100 * value) / (highest - lowest || 1);
  const zero = highest === lowest ? 100 : height(highest);
  const columns = values.map((value, at) => `M${at + 0.12},${zero}v${-height(value)}h0.76V${zero}z`).join("");
  const describe = (at) => `${write(values[at])} on ${format.date(days[at].date)}`;
  const peak = highest ? `Most: ${describe(values.indexOf(highest))}` : "None above zero";
  const readout = h("small", peak);

  function point({ clientX, currentTarget }) {
    const { left, width } = currentTarget.getBoundingClientRect();
    const at = Math.floor(((clientX - left) / width) * days.length);
    if (at in days) fill(readout, describe(at));
  }
  const pointing = { onpointermove: point, onpointerdown: point, onmouseleave: () => fill(readout, peak) };
  return h(
    "figure.plot",
    { "aria-label": title },
    h("figcaption", h("span", title), h("b", total), readout),
    svg(
      "svg",
      { viewBox: `0 0 ${days.length} 100`, preserveAspectRatio: "none", "aria-hidden": "true", ...pointing },
      svg("path", { d: columns }),
      svg("line", { x2: days.length, y1: zero, y2: zero }),
    ),
    h("small.axis", h("span", format.date(days[0].date)), h("span", format.date(days.at(-1).date))),
  );
}

/** The newest value is at the right edge. A missing one is drawn as zero. */
export function sparkline(values) {
  const length = Math.max(values.length, 10);
  const largest = Math.max(...values.filter(Number.isFinite), Number.MIN_VALUE);
  const start = length - values.length;
  const points = values.map((value, at) => `${start + at},${39 - (36 * (value || 0)) / largest}`).join(" ");
  return svg(
    "svg.sparkline",
    { viewBox: `0 0 ${length - 1} 40`, preserveAspectRatio: "none", "aria-hidden": "true" },
    svg("polygon", { points: `${start},40 ${points} ${length - 1},40` }),
    svg("polyline", { points }),
  );
}
