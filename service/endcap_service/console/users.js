// One user's history beside what each model would show them, under any rules.

import { adminCall, Call, pathTo } from "./api.js";
import { fill, h, linkTo } from "./dom.js";
import * as format from "./format.js";
import { fieldsOf, itemCall, reasonOf, rows } from "./items.js";
import { heading, panel } from "./panels.js";
import { userForm } from "./user_form.js";
import { empty, failure, loading, skeleton } from "./states.js";

const K = 8;
const PAGE = 16; // of a history's events

export function users(served, given) {
  const results = h("div");
  const form = userForm(served, given);
  const draw = (asked) => fill(results, asked.user ? comparison(served, asked) : chooseUser());

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const asked = Object.fromEntries(new FormData(form));
    history.replaceState(null, "", linkTo("users", asked));
    // On a phone the form can fill the screen.
    if (draw(asked).getBoundingClientRect().top > innerHeight * 0.8) results.scrollIntoView();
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

const chooseUser = () =>
  empty("Choose a user", "Type an id, or pick someone at random. An unknown id gets bestsellers.");

function comparison(served, { user, route, filter, boost, pin, seen, diversity }) {
  const query = { k: K, filter, boost, pin, seen, diversity, fields: fieldsOf(served), reasons: true };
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

const list = ({ items }) =>
  items.length ? rows(items, reasonOf) : empty("No item passes", "Loosen the filter, or allow seen items.");

async function timeline({ events }) {
  if (!events.length) return empty("No events", "Neither the release nor the store knows this id.");
  const unshown = events.toSorted((one, other) => (one.timestamp ?? 0) - (other.timestamp ?? 0)).reverse();
  const pages = h("div", await eventRows(unshown.splice(0, PAGE)));
  const more = h("button.small", { hidden: !unshown.length }, "Show older");
  more.addEventListener("click", () => {
    const page = unshown.splice(0, PAGE);
    pages.append(loading(skeleton("rows"), () => eventRows(page)));
    more.hidden = !unshown.length;
  });
  const isOrdered = events.every((event) => "timestamp" in event || "position" in event);
  return [h("small", format.counted(events.length, "event"), isOrdered && ", the newest first"), pages, more];
}

async function eventRows(events) {
  // An event may name an item that the catalogue lacks, which is then shown by its id.
  const items = await Promise.allSettled(events.map((event) => itemCall(event.item_id).send()));
  const described = events.map((event, at) => ({ ...event, ...items[at].value }));
  return rows(described, describeEvent);
}

function describeEvent({ event_type, rating, timestamp, origin }) {
  const facts = [rating != null && `rated ${rating}`, timestamp && format.day(timestamp), origin === "store" && "live"];
  return [format.words(event_type), ...facts.filter(Boolean)].join(" · ");
}
