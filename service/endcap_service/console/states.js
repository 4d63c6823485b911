// What stands in for content that is on its way, empty or refused.

import { key } from "./api.js";
import { fill, h, pause, redraw } from "./dom.js";

export const notice = (title, ...more) => h("div.notice", h("strong", title), more);

export const empty = (title, advice) => notice(title, h("p", advice));

export const skeleton = (shape, length = 6) =>
  h(
    `div.skeleton.${shape}`,
    { role: "img", "aria-label": "Loading" },
    Array.from({ length }, () => h("div")),
  );

/** An element that shows the placeholder until `load()` gives its content, or fails. */
export function loading(placeholder, load) {
  const slot = h("div.slot");
  async function attempt() {
    fill(slot, placeholder);
    slot.ariaBusy = true;
    fill(slot, await load().catch((error) => failure(error, attempt)));
    slot.ariaBusy = false;
  }
  attempt();
  return slot;
}

/** Keeps an element up to date, until the view is left or the key is refused. A hidden tab makes no calls. */
export async function poll(call, element, { signal, interval }, render) {
  while (!signal.aborted) {
    if (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
      continue;
    }
    try {
      fill(element, render(await call.send()));
    } catch (error) {
      fill(element, failure(error, redraw));
      if (error.status === 401 || error.status === 403) return;
    }
    await pause(interval);
  }
}

export function failure(error, retry) {
  if (error.status === undefined) reportError(error);
  if (error.status === 401) return notice("The key was refused", keyForm());
  if (error.status === 403) return notice("This needs the admin key", h("p", ADMIN_ONLY), keyForm());
  const isTransient = !error.status || error.status >= 500;
  const title = isTransient ? "That didn't load" : error.status === 404 ? "Not found" : "The service refused that";
  return h(
    "div.notice.failed",
    { role: "alert" },
    h("strong", title),
    h("p", error.message),
    error.status === 409 && h("button", { onclick: redraw }, "Show the latest"),
    isTransient && retry && h("button", { onclick: retry }, "Try again"),
  );
}

const ADMIN_ONLY = "The key that you gave is too weak. Enter the value of ENDCAP_ADMIN_KEY.";

export function keyForm() {
  // A header can hold nothing but ASCII.
  const input = h("input", {
    type: "password",
    required: true,
    autocomplete: "current-password",
    pattern: "[ -~]+",
    placeholder: "Key",
    "aria-label": "Key",
  });
  function onsubmit(event) {
    event.preventDefault();
    key.set(input.value.trim());
    redraw();
  }
  return h("form.joined", { onsubmit }, input, h("button.primary", "Use key"));
}
