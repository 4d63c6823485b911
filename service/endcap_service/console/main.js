// Draws the view that the address names.

import { Call, key } from "./api.js";
import { fill, h, redraw } from "./dom.js";
import { live } from "./live.js";
import { releases } from "./releases.js";
import { results } from "./results.js";
import { rules } from "./rules.js";
import { empty, failure, keyForm, skeleton } from "./states.js";
import { storefront } from "./storefront.js";
import { users } from "./users.js";

/** Each takes the served release, the address's parameters and a signal that aborts when it is left. */
const VIEWS = new Map(Object.entries({ storefront, users, rules, results, releases, live }));

const main = document.querySelector("main");
const forget = document.querySelector("#forget");
let showing = new AbortController();

async function show(event) {
  showing.abort();
  showing = new AbortController();
  const { signal } = showing;
  const [, name = "storefront", query] = location.hash.match(/^#?\/?([^?]+)?(.*)/);
  document.querySelector("dialog")?.close();
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  main.ariaBusy = true;
  let content;
  try {
    const served = await new Call("release").send();
    if (signal.aborted) return;
    document.querySelector("#served").textContent = served.release;
    const view = VIEWS.get(name) ?? notFound;
    content = await view(served, Object.fromEntries(new URLSearchParams(query)), signal);
  } catch (error) {
    content = error.status === 401 ? signIn() : failure(error, redraw);
  }
  if (signal.aborted) return;
  fill(main, content);
  main.ariaBusy = false;
  forget.hidden = !key.get();
  document.title = [main.querySelector("h1")?.textContent, "Endcap"].filter(Boolean).join(" · ");
  scrollTo(0, 0);
  (main.querySelector(".sign-in input") ?? (event && main))?.focus({ preventScroll: true });
}

const notFound = () => empty("There is no such page", "Choose a view from the menu.");

function signIn() {
  const wasRefused = Boolean(key.get());
  key.forget();
  return h(
    "div.sign-in",
    h("img", { src: "console/icon.svg", alt: "", width: 56, height: 56 }),
    h("h1", "This service needs a key"),
    h("p", "The read key opens the storefront. The admin key also opens histories, rules, results and releases."),
    keyForm(),
    wasRefused ? h("p.warning", { role: "alert" }, "That key was refused.") : h("small", "It stays in this tab."),
  );
}

forget.addEventListener("click", () => {
  key.forget();
  redraw();
});
document.querySelector("#skip").addEventListener("click", () => main.focus());
addEventListener("keydown", (event) => {
  const search = main.querySelector("[type=search]");
  if (event.key === "/" && search && !event.target.matches("input")) {
    event.preventDefault();
    search.select();
  }
});
addEventListener("hashchange", show);
fill(main, skeleton("shelf"));
show();
