// The HTTP client. The browser key is sent only to a server that has proved that it already knows it.

/** The browser is not logged in to this daemon. */
export class AuthenticationError extends Error {}

let isServerVerified = false;

/** @param {string} path @param {RequestInit} request */
async function sendRequest(path, request) {
  const response = await fetch(path, { method: "POST", cache: "no-store", redirect: "error", ...request });
  if (response.ok) return response;
  const { error, hint } = await response.json();
  throw new (response.status === 401 ? AuthenticationError : Error)(hint ? `${error}\n${hint}` : error);
}

/** Exchanges a one-time code for a browser key. @param {string} code */
export async function logIn(code) {
  localStorage.setItem("key", await (await sendRequest("/board/enter", { body: JSON.stringify({ code }) })).json());
}

async function getAuthHeaders() {
  const key = localStorage.getItem("key");
  if (!isServerVerified) {
    const code = crypto.randomUUID();
    const proofs = await (await sendRequest("/board/hello", { body: JSON.stringify({ code }) })).json();
    const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(`${code} ${key}`)));
    if (!key || !proofs.includes(Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join(""))) throw new AuthenticationError();
  }
  return { Authorization: `Board ${key}` };
}

/** @param {string} path @param {BodyInit} body @returns {Promise<any>} */
export async function post(path, body) {
  return (await sendRequest(path, { body, headers: await getAuthHeaders() })).json();
}

/** @typedef {{ address: string | null, regions: string[] }} Update */

/**
 * Reads a page's server-sent events. `EventSource` cannot send the key.
 * @param {string} route @param {AbortSignal} signal @param {(update: Update) => void} onUpdate
 */
export async function streamUpdates(route, signal, onUpdate) {
  try {
    const request = { method: "GET", signal, headers: await getAuthHeaders() };
    const { body } = await sendRequest(`/board/stream?${new URLSearchParams({ place: route })}`, request);
    isServerVerified = true;
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    for (let partialLine = ""; ; ) {
      const chunk = (await reader?.read())?.value;
      if (chunk === undefined) return;
      const lines = chunk.split("\n");
      lines[0] = partialLine + lines[0];
      partialLine = lines.pop() ?? "";
      for (const line of lines) if (line.startsWith("data:") && !signal.aborted) onUpdate(JSON.parse(line.slice(5)));
    }
  } finally {
    // Only an open stream shows that the same process still owns the port.
    isServerVerified = false;
  }
}
