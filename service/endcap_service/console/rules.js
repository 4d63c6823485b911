// The scenarios and A/B tests, and the way into each one's editor.

import { adminCall } from "./api.js";
import { h, linkTo } from "./dom.js";
import { editor, KINDS, originOf } from "./editor.js";
import * as format from "./format.js";
import { heading, section } from "./panels.js";
import { empty, loading, skeleton } from "./states.js";

export function rules(served, given, signal) {
  const call = adminCall("rules");
  const kind = KINDS.find(({ parameter }) => parameter in given || parameter === given.new);
  if (kind) return editor(kind, served, given, signal);
  const lists = loading(skeleton("rows", 4), async () => {
    const book = await call.send();
    return KINDS.map((kind) => h("div.card", ruleList(kind, book[kind.path], call)));
  });
  return [heading("Rules", "What each shelf shows. A saved change holds from the next request."), lists];
}

function ruleList({ parameter, noun, title, note, describe }, entries, call) {
  const row = (entry) =>
    h(
      "li",
      h("div", h("a", { href: linkTo("rules", { [parameter]: entry.name }) }, entry.name), originOf(entry)),
      h("p", describe(entry.definition).join(" · ") || "The usual list"),
      entry.changed && h("small", `Changed ${format.moment(entry.changed)}`),
    );
  return section(
    { title, note, call },
    entries.length
      ? h("ul.records", entries.map(row))
      : empty(`No ${noun} yet`, "You can preview one before you save it."),
    h("a.button", { href: linkTo("rules", { new: parameter }) }, `New ${noun}`),
  );
}
