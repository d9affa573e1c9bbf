// Calls to the service. The key stays in this tab, and goes out only as a Bearer token.

const KEY = "gridhelm-key";
const TIMEOUT_MS = 40_000;

const currentKey = () => sessionStorage.getItem(KEY);

export const hasKey = () => currentKey() !== null;
export const keepKey = (key) => sessionStorage.setItem(KEY, key);
/** With all that was entered under it. */
export const forgetKey = () => Object.keys(sessionStorage).filter((name) => name.startsWith("gridhelm-")).forEach((name) => sessionStorage.removeItem(name));

export const withQuery = (path, query) => (query ? `${path}?${new URLSearchParams(query)}` : path);
const sending = (method) => (path, body) => json(path, { method, body: JSON.stringify(body), headers: { "Content-Type": "application/json" } });

export const get = (path, query) => json(withQuery(path, query), {});
export const post = sending("POST");
export const put = sending("PUT");
export const remove = (path) => call(path, { method: "DELETE" });
export const file = async (path, query) => (await call(withQuery(path, query), {})).blob();

async function json(path, options) {
  const response = await call(path, options);
  return response.json().catch(() => Promise.reject(refusal(response, null)));
}

/** Throws an Error with the service's own words, its `status`, and the `faults` by field. A refused key is also an event. */
async function call(path, options) {
  const key = currentKey();
  const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const response = await fetch(path, { ...options, headers, signal, cache: "no-store" }).catch(() => {
    throw new Error("The service does not answer. Check that it is running, and your connection to it.");
  });
  if (response.status === 401 && key === currentKey()) dispatchEvent(new Event("keyrefused"));
  if (response.ok) return response;
  throw refusal(response, await response.json().catch(() => null));
}

function refusal({ status }, answer) {
  const error = new Error(answer?.detail ?? `The answer (status ${status}) is not gridhelm's. Check any proxy in between.`);
  return Object.assign(error, { status, faults: answer?.errors ?? [] });
}
