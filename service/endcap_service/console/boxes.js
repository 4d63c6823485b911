// Forms that edit JSON. A box has an `element` and a `value()`, which is undefined while it is empty.
// A box that holds others finds them with `at(key)`; one that doesn't has its `control`.

import { fill, h } from "./dom.js";

let lastId = 0;

function labelled(label, control, { hint, action } = {}) {
  control.id = `box-${++lastId}`;
  control.setAttribute("aria-describedby", `${control.id}-remark ${control.id}-hint`);
  return h(
    "div.field",
    h("label", { for: control.id }, label),
    action ? h("div.beside", control, action) : control,
    h("small.remark", { id: `${control.id}-remark` }),
    h("small", { id: `${control.id}-hint` }, hint),
  );
}

/** The options are a `hint`, an `action` to stand beside the box, and attributes of the input. */
export function text(label, given, { hint, action, ...attributes } = {}) {
  const control = h("input", { value: given, spellcheck: "false", autocapitalize: "off", ...attributes });
  return {
    control,
    element: labelled(label, control, { hint, action }),
    value: () => control.value.trim() || undefined,
  };
}

export function number(label, given, options) {
  const box = text(label, given, { type: "number", step: "any", ...options });
  return { ...box, value: () => box.value() && Number(box.value()) };
}

/** An option is a value, or a value and its words. A given value that isn't among them is added. */
export function choice(label, given, options, hint) {
  const control = h("select");
  let offered;
  function offer(options) {
    if (JSON.stringify(options) === offered) return;
    offered = JSON.stringify(options);
    const chosen = control.length ? control.value : given;
    const words = new Map(options.map((option) => (Array.isArray(option) ? option : [option, option])));
    if (chosen && !words.has(chosen)) words.set(chosen, chosen);
    fill(
      control,
      [...words].map(([value, said]) => h("option", { value, selected: value === chosen }, said)),
    );
  }
  offer(options);
  return { control, offer, element: labelled(label, control, { hint }), value: () => control.value || undefined };
}

/** An object, with a box for each key. Given keys that have no box are kept as they are. */
export function group(given, boxes, element) {
  function value() {
    const edited = Object.entries(boxes).map(([key, box]) => [key, box.value()]);
    const entries = Object.entries({ ...given, ...Object.fromEntries(edited) });
    const kept = entries.filter(([, value]) => value !== undefined);
    return kept.length ? Object.fromEntries(kept) : undefined;
  }
  return { element, value, at: (key) => boxes[key] };
}

/** A list whose rows can be added and removed. `makeBox(value)` makes a row, and `noun` names one. */
export function list(noun, given, makeBox) {
  const boxes = [];
  const rows = h("div.entries");
  const add = h("button.small", { type: "button" }, `Add ${noun}`);
  const announce = () => add.dispatchEvent(new Event("input", { bubbles: true }));

  function append(value) {
    const box = makeBox(value);
    const remove = h("button.small", { type: "button", "aria-label": `Remove ${noun}` }, "Remove");
    const row = h("div.entry", box.element, remove);
    remove.addEventListener("click", () => {
      boxes.splice(boxes.indexOf(box), 1);
      row.remove();
      add.focus();
      announce();
    });
    boxes.push(box);
    return rows.appendChild(row);
  }
  add.addEventListener("click", () => {
    append().querySelector("input, select").focus();
    announce();
  });
  for (const value of given ?? []) append(value);
  const filled = () => boxes.filter((box) => box.value() !== undefined);
  return {
    element: h("div.list", rows, add),
    value: () => (filled().length ? filled().map((box) => box.value()) : undefined),
    at: (index) => filled()[index],
  };
}

/** Says something under a control, until the form is next checked. */
export function remark(control, message) {
  fill(control.closest(".field").querySelector(".remark"), message);
  for (let folded = control.closest("details"); folded; folded = folded.parentElement.closest("details")) {
    folded.open = true;
  }
}

/** Marks a control as wrong, and takes the reader to it. */
export function blame(control, message) {
  remark(control, h("strong", { role: "alert" }, `${control.labels[0].textContent}: ${message}`));
  control.ariaInvalid = true;
  control.focus({ preventScroll: true });
  control.scrollIntoView({ block: "center" });
}

function clearRemarks(form) {
  for (const element of form.querySelectorAll(".remark")) fill(element);
  for (const control of form.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
}

/** Clears old remarks, and blames the first control `within` the form that the browser finds wrong. */
export function isValid(form, within = form) {
  clearRemarks(form);
  const wrong = within.querySelector(":is(input, select):invalid");
  if (wrong) blame(wrong, wrong.validity.patternMismatch ? wrong.title : wrong.validationMessage);
  return !wrong;
}
