// The form that names a user, and the filters and rules to try on their lists.

import { h } from "./dom.js";

/** Its controls are named as the address's parameters are, and start with the `given` values. */
export function userForm(served, given) {
  const field = (label, control) => h("label", h("span", label), control);
  const text = (name, more) =>
    h("input", { name, value: given[name], spellcheck: "false", autocapitalize: "off", ...more });

  /** The first option leaves the parameter out. */
  function choice(name, unset, ...values) {
    const onchange = ({ target: { form } }) => form.elements.user.value && form.requestSubmit();
    const options = values.map((value) => h("option", { selected: value === given[name] }, value));
    return h("select", { name, onchange }, h("option", { value: "" }, unset), options);
  }

  const names = Object.keys(served.attributes);
  const number = names.find((name) => served.attributes[name] === "number");
  const example = number ? `${number} < 5` : "item_id IN ('a', 'b')";
  const who = h(
    "div.who",
    field("User id", text("user", { required: true, maxlength: 256 })),
    h("button.primary", "Show lists"),
    h("button", { type: "button", name: "pick" }, "Pick someone"),
  );
  const how = h(
    "div.how",
    field("Filter", text("filter", { placeholder: example })),
    field("Boost", text("boost", { placeholder: `${example} => 3` })),
    field("Pin", text("pin", { placeholder: `${example} => 1` })),
    field("Route", choice("route", "recommend", "next-item")),
    field("Seen items", choice("seen", `default (${served.seen})`, "hide", "allow")),
    field("Diversity", choice("diversity", "none", "0.3", "0.6", "0.9")),
  );
  const known = names.map((name) => h("code", name));
  const open = innerWidth > 1000 || Object.keys(given).some((name) => name !== "user");
  const rules = h(
    "details",
    { open },
    h("summary", "Filters and rules"),
    how,
    h("small.names", "They can name", known),
  );
  return h("form.card.rules", who, rules);
}
