// Small charts. Each stands beside its figure in text, so a screen reader can skip it.

import { h, svg } from "./dom.js";

/** A figure, and a bar of its share of the largest. */
export const bar = (text, value, largest, tone = "plain") =>
  h(`span.measure.${tone}`, h("b", text), h("span.track", h("i", { "--to": value / largest || 0 })));

/** A figure, and its interval on a scale that ends at the largest. */
export const interval = (text, { rate, low, high }, largest) =>
  h(
    "span.measure.interval",
    h("b", text),
    h(
      "span.track",
      h("i", { "--from": low / largest, "--to": high / largest }),
      h("i.point", { "--from": rate / largest }),
    ),
  );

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
