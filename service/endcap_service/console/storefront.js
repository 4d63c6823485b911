// The shop as a guest sees it: a front page, search, and a page for each item.

import { Call, pathTo } from "./api.js";
import { fill, h, linkTo } from "./dom.js";
import * as format from "./format.js";
import { artOf, fieldsOf, itemCall, priceOf, shelf, stockOf, titleOf } from "./items.js";
import { heading, panel, section } from "./panels.js";
import { empty, failure, loading, skeleton } from "./states.js";
import { remember, visit } from "./visit.js";

const SHELF_SIZE = 12;
const RESULTS = 36;
const DEBOUNCE = 200; // milliseconds after a key, before searching

export async function storefront(served, { item: itemId, q = "" }, signal) {
  const page = itemId ? await itemPage(served, itemId) : frontPage(served);
  const lead = h("div.lead");
  const shelves = h("div.shelves");
  const layout = h("div.storefront", { "data-page": itemId ? "item" : "front" });

  function draw(text) {
    fill(lead, !text && page.lead);
    fill(shelves, text ? results(text) : page.shelves());
    layout.classList.toggle("searching", Boolean(text));
  }
  draw(q);
  const search = searchBox(q, (text) => {
    if (signal.aborted) return;
    history.replaceState(null, "", linkTo("storefront", { item: itemId, q: text }));
    draw(text);
  });
  return fill(layout, search, lead, visit(served), shelves);
}

function searchBox(value, onsearch) {
  let timer;
  const placeholder = "Search the catalogue by title or id";
  const input = h("input", { type: "search", value, placeholder, "aria-label": placeholder, maxlength: 256 });
  function searchAfter(milliseconds) {
    clearTimeout(timer);
    timer = setTimeout(() => onsearch(input.value.trim()), milliseconds);
  }
  function onsubmit(event) {
    event.preventDefault();
    searchAfter(0);
  }
  return h("form.search", { role: "search", onsubmit, oninput: () => searchAfter(DEBOUNCE) }, input, h("kbd", "/"));
}

const results = (q) =>
  panel({ title: `Results for “${q}”`, call: new Call("search", { q, k: RESULTS }) }, skeleton("shelf"), ({ items }) =>
    items.length
      ? wrapped(items)
      : empty("No item matches", "Every word must be in the title or the id. Try fewer, or shorter ones."),
  );

const wrapped = (items) => h("div.wrapped", shelf(items));

const shelfPanel = (title, note, call, layout = shelf) =>
  panel({ title, note, call }, skeleton("shelf"), ({ items }) =>
    items.length ? layout(items) : empty("This shelf is empty", "No available item belongs here."),
  );

function frontPage(served) {
  const query = { k: SHELF_SIZE, fields: fieldsOf(served) };
  return {
    lead: heading("Storefront", "Shop as a guest would. Every shelf is one call to the API."),
    shelves: () => [
      shelfPanel("Trending now", "What sells, live events included", new Call("trending", query)),
      shelfPanel(
        "A bit of everything",
        "Popular, but unlike each other",
        new Call("recommend", { ...query, diversity: 0.8 }),
        wrapped,
      ),
    ],
  };
}

async function itemPage(served, itemId) {
  let item;
  try {
    item = await itemCall(itemId).send();
  } catch (error) {
    if (error.status !== 404) throw error;
    return { ...frontPage(served), lead: failure(error) };
  }
  remember(item);
  const fields = fieldsOf(served);
  return {
    lead: details(item),
    shelves: () => [
      comparisons(new Call("explain", { pivot: itemId, size: 6, fields })),
      shelfPanel(
        "Bought together",
        "What completes the cart",
        new Call("bought-together", { item_id: itemId, k: SHELF_SIZE, fields }),
      ),
      shelfPanel(
        "Similar items",
        "The likeliest substitute first",
        new Call(pathTo("similar", itemId), { k: SHELF_SIZE, fields }),
      ),
    ],
  };
}

function details(item) {
  const { title, price, image, ...others } = item.attributes;
  const facts = Object.entries({ item_id: item.item_id, ...others }).map(([name, value]) =>
    h("div", h("dt", format.words(name)), h("dd", { title: format.value(value) }, format.value(value))),
  );
  return h(
    "article.product",
    h("div.stand", artOf(item)),
    h("div.about", h("h1", titleOf(item)), priceOf(item), stockOf(item)),
    h("dl", facts),
  );
}

function comparisons(call) {
  const without = (why) => section({ title: "Alternatives", call }, empty("Nothing to compare it with", why));
  return loading(section({ title: "Alternatives" }, skeleton("shelf")), async () => {
    try {
      const { groups } = await call.send();
      return groups.length ? groups.map((group) => comparison(group, call)) : without("No available item is like it.");
    } catch (error) {
      // A release that was trained without attributes or without ex3 can't compare, which is no fault.
      if (error.status === 404 || error.status === 422) return without(error.message);
      throw error;
    }
  });
}

function comparison({ attribute, headline, pivot_value, items }, call) {
  const shown = (value) => (attribute === "price" && typeof value === "number" ? format.price : format.value)(value);
  const note = pivot_value != null && ["This one: ", h("b", shown(pivot_value))];
  const label = ({ value }) => value != null && attribute !== "price" && h("span.badge", shown(value));
  return section({ title: headline, note, call }, shelf(items, label));
}
