// Boxes for filters, boosts and pins, and a dialog that writes a condition for someone who doesn't know the language.

import { choice, number, text } from "./boxes.js";
import { fill, h } from "./dom.js";
import { dialog } from "./panels.js";

/** For each type of attribute, a comparison's words and what it writes. NAME and VALUE are filled in. */
const COMPARISONS = {
  text: {
    is: "NAME = VALUE",
    "is not": "NAME != VALUE",
    contains: "NAME CONTAINS VALUE",
    "doesn't contain": "NAME NOT CONTAINS VALUE",
    "is the same as the viewed item's": "NAME = pivot.NAME",
    "differs from the viewed item's": "NAME != pivot.NAME",
  },
  number: {
    "is less than": "NAME < VALUE",
    "is more than": "NAME > VALUE",
    is: "NAME = VALUE",
    "is less than the viewed item's": "NAME < pivot.NAME",
    "is more than the viewed item's": "NAME > pivot.NAME",
  },
  date: { "is after": "NAME > VALUE", "is before": "NAME < VALUE" },
  flag: { "is yes": "NAME = true", "is no": "NAME = false" },
  list: { includes: "VALUE IN NAME", "doesn't include": "VALUE NOT IN NAME" },
};
const BY_NUMBER = { "is high: the higher, the more": "by NAME" };
const PLAIN_NAME = /^(?!(and|or|not|in|is|null|true|false|contains|by|pivot)$)[a-z_]\w*$/i;

const quoted = (value, quote) => quote + value.replaceAll(quote, quote + quote) + quote;

export const isByNumber = (condition) => /^by\s+(\w+|`[^`]+`)$/i.test(condition);

/** Resolves to a condition in the filter language, or to nothing if the dialog is cancelled. */
async function chooseCondition(attributes, allowsByNumber) {
  const types = { ...attributes, item_id: "text" };
  const attribute = choice("Attribute", undefined, Object.keys(types));
  const comparison = h("div");
  const value = text("Value", undefined, { required: true, step: "any", form: "answer" });
  let template;

  function drawComparisons() {
    const type = types[attribute.value()];
    const comparisons = { ...COMPARISONS[type], ...(allowsByNumber && type === "number" && BY_NUMBER) };
    const chosen = choice("Comparison", undefined, Object.keys(comparisons));
    function drawValue() {
      template = comparisons[chosen.value()];
      value.element.hidden = !template.includes("VALUE");
      value.control.disabled = value.element.hidden;
    }
    chosen.control.addEventListener("change", drawValue);
    value.control.type = type === "number" || type === "date" ? type : "text";
    fill(comparison, chosen.element);
    drawValue();
  }
  attribute.control.addEventListener("change", drawComparisons);
  drawComparisons();

  const boxes = [attribute.element, comparison, value.element];
  const cancel = h("button", { type: "button", onclick: () => cancel.closest("dialog").close() }, "Cancel");
  if (!(await dialog("Choose items", boxes, cancel, h("button.primary", { value: "yes" }, "Add")))) return undefined;
  const name = attribute.value();
  const written = {
    NAME: PLAIN_NAME.test(name) ? name : quoted(name, "`"),
    VALUE: types[name] === "number" ? value.value() : quoted(value.value() ?? "", "'"),
  };
  return template.replace(/NAME|VALUE/g, (part) => written[part]);
}

function both(present, added) {
  if (!present || isByNumber(present) || isByNumber(added)) return added;
  return /\bor\b/i.test(present) ? `(${present}) AND ${added}` : `${present} AND ${added}`;
}

/** `parameter` is filter, boost or pin. */
export function conditionBox(label, given, parameter, attributes, options) {
  async function onclick() {
    const added = await chooseCondition(attributes, parameter === "boost");
    if (!added) return;
    box.control.value = both(box.value(), added);
    box.control.dispatchEvent(new Event("input", { bubbles: true }));
    box.control.focus();
  }
  const action = h("button", { type: "button", onclick, "aria-label": `Choose: ${label}` }, "Choose…");
  const box = text(label, given, { action, "data-condition": parameter, ...options });
  return box;
}

/** `CONDITION => NUMBER`, in two boxes. */
function ruleBox(rule, parameter, attributes, [conditionLabel, numberLabel], limits) {
  const [, givenCondition, givenNumber] = rule.match(/^(.*)=>(.*)$/s);
  const condition = conditionBox(conditionLabel, givenCondition.trim(), parameter, attributes, { required: true });
  const amount = number(numberLabel, Number(givenNumber), { required: true, ...limits });
  return {
    control: condition.control,
    element: h("div.rule", condition.element, amount.element),
    value: () => condition.value() && `${condition.value()} => ${amount.value() ?? 1}`,
  };
}

export const boostBox = (attributes, given = "=> 2") =>
  ruleBox(given, "boost", attributes, ["Boost items where", "Factor"], { min: 0.001, max: 1000 });

export const pinBox = (attributes, given = "=> 1") =>
  ruleBox(given, "pin", attributes, ["Pin an item where", "Place"], { min: 1, max: 500, step: 1 });
