// Calls to the service. Paths are relative, so the console also works behind a proxy that adds a prefix.

import { pause, queryOf } from "./dom.js";

const KEY = "endcap.key";
const READ_TIMEOUT_MILLISECONDS = 20_000;
const RETRY_PAUSES_MILLISECONDS = [300, 1000];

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
  constructor(path, query = {}, { method = "GET", body, role = "read", isRead = method === "GET" } = {}) {
    Object.assign(this, { method, role, isRead, body: body && JSON.stringify(body) });
    this.url = new URL(path + queryOf(query), document.baseURI);
  }

  /** The reply: parsed if it is JSON, and otherwise text. A read that finds the service busy is sent again. */
  async send() {
    for (const milliseconds of this.isRead ? RETRY_PAUSES_MILLISECONDS : []) {
      try {
        return await this.#sendOnce();
      } catch (error) {
        if (error.status !== 503) throw error;
        await pause(milliseconds);
      }
    }
    return this.#sendOnce();
  }

  async #sendOnce() {
    const { method, body } = this;
    const headers = key.get() ? { authorization: `Bearer ${key.get()}` } : {};
    if (body) headers["content-type"] = "application/json";
    const signal = this.isRead ? AbortSignal.timeout(READ_TIMEOUT_MILLISECONDS) : undefined;
    const response = await fetch(this.url, { method, body, headers, signal, cache: "no-store" }).catch(() => {
      throw new Problem(0, "The service didn't answer. Is it still running?");
    });
    const isJson = response.status !== 204 && response.headers.get("content-type")?.includes("json");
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
