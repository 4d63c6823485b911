// The releases: their scores, their reports, and which one is served.

import { adminCall, Call, pathTo } from "./api.js";
import { bar } from "./charts.js";
import { fill, h, linkTo, pause, redraw } from "./dom.js";
import * as format from "./format.js";
import { confirmed, heading, section, table } from "./panels.js";
import { empty, failure, loading, notice, skeleton } from "./states.js";

const ROUTES = { recommend: "/recommend", next_item: "/next-item" };
const BASELINE = "popular";
const SWAP_CHECKS = 60;

export function releases(_, { release: wanted }, signal) {
  const call = adminCall("releases");
  const actions = h("div");
  const status = h("div", { role: "status" });

  /** A button that sends the call, once the question is answered. */
  function switchButton(label, question, switching) {
    const consequence = "Every worker swaps to it within seconds. Live events, stock changes and erasures are kept.";
    async function onclick() {
      if (!(await confirmed(question, consequence, label))) return;
      fill(status, notice("Checking and loading the release…"));
      try {
        await swapped((await switching.send()).current);
        if (!signal.aborted) redraw();
      } catch (error) {
        fill(status, failure(error));
      }
    }
    return h("button", { onclick }, label);
  }

  const content = loading(skeleton("rows", 4), async () => {
    const { current, serving, refused, releases } = await call.send();
    const currentIndex = releases.findIndex(({ release }) => release === current);
    if (releases.slice(currentIndex + 1).some(({ held_back }) => !held_back)) {
      const rollback = adminCall("rollback", {}, { method: "POST" });
      fill(actions, switchButton("Roll back", "Go back to the release before this one?", rollback));
    }
    const serve = (release) =>
      switchButton("Serve", `Serve ${release}?`, adminCall("release", {}, { method: "PUT", body: { release } }));
    const chosen = releases.find(({ release }) => release === (wanted ?? current));
    const note = "NDCG@10 on each release's own held-out events, and the gain over bestsellers";
    return [
      refused && h("p.warning", { role: "alert" }, `${refused} Release ${serving} is being served instead.`),
      h("div.card", section({ title: "All releases", note, call }, overview(releases, current, chosen, serve))),
      chosen ? details(chosen) : empty("There is no such release", "It may have been pruned."),
    ];
  });
  return [heading("Releases", "Each training makes one. Any of them can be served again.", actions), status, content];
}

async function swapped(release) {
  for (let check = 0; check < SWAP_CHECKS; check++) {
    if ((await new Call("release").send()).release === release) return;
    await pause(250);
  }
}

const scoreOf = ({ scores, defaults }, route, model = defaults[route]) => scores[model]?.[route];

/** A score beside the baseline's, as a bar. */
function scoreBar(summary, route, model, largest) {
  const score = scoreOf(summary, route, model);
  if (score === undefined) return h("small", "Not scored");
  const gain = model !== BASELINE && h("small", format.change(score / scoreOf(summary, route, BASELINE) - 1));
  return bar([format.score(score), gain], score, largest, model === summary.defaults[route] ? "strong" : "plain");
}

const best = (summaries, route) =>
  Math.max(...summaries.flatMap(({ scores }) => Object.values(scores).map((byRoute) => byRoute[route] ?? 0)));

const overview = (releases, current, chosen, serve) =>
  table(
    ["Release", "Trained on", ...Object.values(ROUTES), ""],
    releases.map((summary) => {
      const { release, created, events, users, items, held_back, defaults } = summary;
      return [
        [
          h(
            "a",
            { href: linkTo("releases", { release }), "aria-current": summary === chosen && "true" },
            h("code", release),
          ),
          h("small", format.moment(created), held_back && release !== current && h("span.badge.bad", "Held back")),
        ],
        [
          format.counted(events, "event"),
          h("small", `${format.counted(users, "user")}, ${format.counted(items, "item")}`),
        ],
        ...Object.keys(ROUTES).map((route) => scoreBar(summary, route, defaults[route], best(releases, route))),
        release === current ? h("span.badge.good", "Current") : serve(release),
      ];
    }),
  );

function details(summary) {
  const { release, scores, held_back, has_report } = summary;
  const models = Object.keys(scores).sort((one, other) => scores[other].recommend - scores[one].recommend);
  const row = (model) => [
    model,
    ...Object.keys(ROUTES).map((route) => scoreBar(summary, route, model, best([summary], route))),
  ];
  return [
    h(
      "div.card",
      section(
        { title: "Models", note: [h("code", release), models.length > 0 && " answers from the ones in colour"] },
        held_back && h("p.warning", `Its training held it back. ${held_back}`),
        models.length
          ? table(["Model", ...Object.values(ROUTES)], models.map(row))
          : empty("No model was scored", "There were too few events to hold any out, or no model was trained."),
      ),
    ),
    h(
      "div.card",
      has_report ? report(release) : section({ title: REPORT }, empty("No report", "This release came without one.")),
    ),
  ];
}

const REPORT = "Training report";

function report(release) {
  const call = adminCall(pathTo("reports", release));
  const frame = async () => framed(await call.send());
  return section({ title: REPORT, call }, loading(skeleton("rows", 4), frame));
}

/** The frame can run no script. It shares our origin only so that we can fill it and measure it. */
function framed(html) {
  function onload({ target: frame }) {
    const page = frame.contentDocument.documentElement;
    page.innerHTML = html;
    new ResizeObserver(() => requestAnimationFrame(() => (frame.height = page.offsetHeight))).observe(page);
  }
  return h("iframe", { sandbox: "allow-same-origin", src: "console/frame.html", title: REPORT, onload });
}
