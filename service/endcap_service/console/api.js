// Calls to the service. Paths are relative, so the console also works behind a proxy that adds a prefix.

import { queryOf } from "./dom.js";

const KEY = "endcap.key";

/** It lasts as long as the tab. */
export const key = {
  get: () => sessionStorage.getItem(KEY),
  set: (value) => sessionStorage.setItem(KEY, value),
  forget: () => sessionStorage.removeItem(KEY),
};

export class Problem extends Error {
  /** The status is 0 when no answer came. */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export class Call {
  constructor(path, query = {}, { method = "GET", body, role = "read" } = {}) {
    Object.assign(this, { method, role, body: body && JSON.stringify(body) });
    this.url = new URL(path + queryOf(query), document.baseURI);
  }

  /** The reply: parsed if it is JSON, and otherwise text. */
  async send() {
    const { method, body } = this;
    const headers = key.get() ? { authorization: `Bearer ${key.get()}` } : {};
    const response = await fetch(this.url, { method, body, headers, cache: "no-store" }).catch(() => {
      throw new Problem(0, "The service didn't answer. Is it still running?");
    });
    const isJson = response.headers.get("content-type")?.includes("json");
    const reply = await (isJson ? response.json() : response.text());
    if (!response.ok) throw new Problem(response.status, reply.detail ?? `The answer was a ${response.status}.`);
    return reply;
  }

  /** For a GET. It names the key's variable, so that pasting it gives no key away. */
  curl() {
    const authorization = key.get() ? ` -H "Authorization: Bearer $ENDCAP_${this.role.toUpperCase()}_KEY"` : "";
    return `curl${authorization} '${this.url.href.replaceAll("'", "%27")}'`;
  }
}

export const adminCall = (path, query, options) => new Call(path, query, { ...options, role: "admin" });

export const pathTo = (route, id) => `${route}/${encodeURIComponent(id)}`;
