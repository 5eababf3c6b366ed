/** The JSON API. Paths are relative, so that a proxy may put the server under a prefix. */

const READ_TIMEOUT_MS = 5000;
const WRITE_TIMEOUT_MS = 60_000;

/** Who the server takes this person for. With no `name`, dialogs ask for one. */
export const me = { name: null, role: "read" };

export function mayAct() {
  return me.role !== "read";
}

export function setToken(token) {
  sessionStorage.setItem("token", token);
}

export function get(path, query = "") {
  return ask(`${path}?${new URLSearchParams(query)}`, { signal: AbortSignal.timeout(READ_TIMEOUT_MS) });
}

export function post(path, body) {
  const signal = AbortSignal.timeout(WRITE_TIMEOUT_MS);
  return ask(path, { method: "POST", body: JSON.stringify(body), signal });
}

/** An error has the answer's `status`, if it was the server's own. */
async function ask(path, options) {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  let response, body;
  try {
    response = await fetch(`v1/${path}`, { ...options, headers });
    body = await response.json();
  } catch {
    throw new Error(response ? `the server answered ${response.status}` : "the server does not answer");
  }
  if (!response.ok) throw Object.assign(new Error(body.error), { status: response.status });
  return body;
}
