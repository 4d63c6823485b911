// One user's history beside what each model would show them, under any rules.

import { adminCall, Call, pathTo } from "./api.js";
import { fill, h, linkTo } from "./dom.js";
import * as format from "./format.js";
import { fieldsOf, itemCall, reasonOf, rows } from "./items.js";
import { heading, panel } from "./panels.js";
import { empty, failure, loading, skeleton } from "./states.js";

const K = 8;
const PAGE = 16; // of a history's events

export function users(served, given) {
  const results = h("div");
  const form = rulesForm(served, given);
  const draw = (asked) => fill(results, asked.user ? comparison(served, asked) : nobody());

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const asked = Object.fromEntries(new FormData(form));
    history.replaceState(null, "", linkTo("users", asked));
    draw(asked);
  });
  form.elements.pick.addEventListener("click", async () => {
    try {
      const [user] = (await adminCall("users").send()).user_ids;
      if (!user) return fill(results, empty("This release knows no user", "Its log had only guests, or no events."));
      form.elements.user.value = user;
      form.requestSubmit();
    } catch (error) {
      fill(results, failure(error));
    }
  });
  return [heading("Users", "A history, beside what each model makes of it."), form, draw(given)];
}

const nobody = () => empty("Choose a user", "Type an id, or pick someone at random. An unknown id gets bestsellers.");

function rulesForm(served, given) {
  const field = (label, control) => h("label", h("span", label), control);
  const text = (name, placeholder, more) =>
    h("input", { name, placeholder, value: given[name], spellcheck: "false", autocapitalize: "off", ...more });
  const choice = (name, options) =>
    h(
      "select",
      { name, onchange: ({ target }) => target.form.elements.user.value && target.form.requestSubmit() },
      options.map(([value, label]) => h("option", { value, selected: value === given[name] }, label)),
    );
  const names = Object.keys(served.attributes);
  const number = names.find((name) => served.attributes[name] === "number");
  const example = number ? `${number} < 5` : "item_id IN ('a', 'b')";
  return h(
    "form.card.rules",
    h(
      "div.who",
      field("User id", text("user", "", { required: true, maxlength: 256 })),
      h("button.primary", "Show lists"),
      h("button", { type: "button", name: "pick" }, "Pick someone"),
    ),
    h(
      "div.how",
      field("Filter", text("filter", example)),
      field("Boost", text("boost", `${example} => 3`)),
      field("Pin", text("pin", `${example} => 1`)),
      field("Route", choice("route", [["", "/recommend"], ["next-item", "/next-item"]])),
      field("Seen items", choice("seen", [["", `Default (${served.seen})`], ["hide", "Hide"], ["allow", "Allow"]])),
      field("Diversity", choice("diversity", [["", "None"], ["0.3", "0.3"], ["0.6", "0.6"], ["0.9", "0.9"]])),
    ),
    h("small.names", "Rules can name", names.map((name) => h("code", name))),
  );
}

function comparison(served, { user, route, filter, boost, pin, seen, diversity }) {
  const query = { k: K, filter, boost, pin, seen, diversity, fields: fieldsOf(served), reasons: served.reasons };
  const callOf = (model) =>
    route === "next-item"
      ? new Call(route, { user_id: user, model, ...query })
      : new Call(pathTo("recommend", user), { model, ...query });
  const lists = loading(skeleton("rows"), async () => {
    // Asked first and alone, so that a mistake in a rule is told once and not by every model.
    const answering = (await callOf().send()).model;
    return h(
      "div.lists",
      served.models.map((model) => {
        const note = model === "auto" && (answering === model ? "The default" : `The default: ${answering}`);
        return h("div.card", panel({ title: model, note, call: callOf(model) }, skeleton("rows"), list));
      }),
    );
  });
  const past = panel({ title: "History", call: adminCall(pathTo("users", user)) }, skeleton("rows"), timeline);
  return h("div.comparison", h("div.card.history", past), lists);
}

function list({ items, model }) {
  if (!items.length) return empty("No item passes", "Loosen the filter, or allow seen items.");
  const detail = (item) =>
    item.source === model || item.reason ? (item.reason?.text ?? `Score ${format.score(item.score)}`) : reasonOf(item);
  return rows(items, detail);
}

async function timeline({ events }) {
  if (!events.length) return empty("No events", "Neither the release nor the store knows this id.");
  const unshown = events.toSorted((one, other) => (one.timestamp ?? 0) - (other.timestamp ?? 0) || 0).reverse();
  const pages = h("div", await eventRows(unshown.splice(0, PAGE)));
  const more = h("button.small", { hidden: !unshown.length }, "Show older");
  more.addEventListener("click", () => {
    const page = unshown.splice(0, PAGE);
    pages.append(loading(skeleton("rows"), () => eventRows(page)));
    more.hidden = !unshown.length;
  });
  return [h("small", `${format.counted(events.length, "event")}, the newest first`), pages, more];
}

async function eventRows(events) {
  // An event may name an item that the catalogue lacks, which is then shown by its id.
  const described = events.map(async (event) => ({ ...event, ...(await itemCall(event.item_id).send().catch(() => {})) }));
  return rows(await Promise.all(described), ({ event_type, rating, timestamp, origin }) =>
    [format.words(event_type), rating != null && `rated ${rating}`, timestamp && format.day(timestamp), origin === "store" && "live"]
      .filter(Boolean)
      .join(" · "),
  );
}
