// Requests to the daemon.

const PATIENCE_MS = 8000;

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const get = (path, query = {}) =>
  request(`${path}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(PATIENCE_MS) });

export const post = (path, body = {}) =>
  request(path, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });

/** JSON; or an array's header, with its numbers as `values`. */
async function request(path, options) {
  let response, content;
  try {
    response = await fetch(`api/${path}`, options);
    content = await response.arrayBuffer();
  } catch {
    throw new Refusal(0, "the daemon does not answer.");
  }
  const text = (bytes) => new TextDecoder().decode(bytes);
  if (!response.ok) throw new Refusal(response.status, text(content).trim());
  if (response.headers.get("content-type") === "application/json") return JSON.parse(text(content));
  const length = new DataView(content).getUint32(0, true);
  return { ...JSON.parse(text(new Uint8Array(content, 4, length))), values: new Float32Array(content, 4 + length) };
}

/** Wrap `work` so that one call runs at a time, and of those made meanwhile only the last follows.
 *  A refusal is dropped, since the next poll asks again and reports a daemon that is gone. */
export function latestOnly(work) {
  let running = false, next = null;
  return async (...given) => {
    next = given;
    if (running) return;
    running = true;
    try {
      while (next) {
        const taken = next;
        next = null;
        await work(...taken);
      }
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
    } finally {
      running = false;
    }
  };
}
