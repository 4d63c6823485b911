// Items as tiles on a shelf, and as rows of a list.

import { Call, pathTo } from "./api.js";
import { art } from "./art.js";
import { h, linkTo } from "./dom.js";
import * as format from "./format.js";

/** The `fields` that tiles show. Naming one that the catalogue lacks would be refused. */
export const fieldsOf = (served) => ["title", "price"].filter((name) => name in served.attributes).join();

export const itemCall = (itemId) => new Call(pathTo("items", itemId));

export const titleOf = (item) => format.value(item.attributes?.title ?? item.item_id);

export const artOf = (item) => art(item.item_id, titleOf(item));

export const linkOf = (item) => linkTo("storefront", { item: item.item_id });

export const priceOf = ({ attributes: { price } = {} }) =>
  price != null && h("span.price", typeof price === "number" ? format.price(price) : format.value(price));

export const stockOf = (item) => item.available === false && h("span.badge.bad", "Unavailable");

/** `label(item)` gives a tile's badge. */
export const shelf = (items, label = () => null) =>
  h(
    "ul.shelf",
    items.map((item) =>
      h(
        "li",
        h(
          "a.tile",
          { href: linkOf(item), title: titleOf(item) },
          h("span.stand", artOf(item), priceOf(item)),
          h("span.name", titleOf(item)),
          stockOf(item) || label(item),
        ),
      ),
    ),
  );

/** `detail(item)` gives the line under a row's name. */
export const rows = (items, detail) =>
  h(
    "ol.rows",
    items.map((item) =>
      h(
        "li",
        h(
          "a.row",
          { href: linkOf(item), title: titleOf(item) },
          artOf(item),
          h("span.about", h("span.name", titleOf(item)), h("small", detail(item))),
          priceOf(item),
        ),
      ),
    ),
  );

export const reasonOf = (item) => item.reason?.text ?? `From ${item.source}`;
