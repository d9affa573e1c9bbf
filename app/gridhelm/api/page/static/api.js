// Calls to the service. The key stays in this tab, and goes out only as a Bearer token.

const KEY = "gridhelm-key";
const TIMEOUT_MS = 40_000;

const currentKey = () => sessionStorage.getItem(KEY);

export const hasKey = () => currentKey() !== null;
export const keepKey = (key) => sessionStorage.setItem(KEY, key);
export const forgetKey = () => sessionStorage.removeItem(KEY);

export const get = (path, query) => call(query ? `${path}?${new URLSearchParams(query)}` : path, {});

export const post = (path, body) =>
  call(path, { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } });

/** Throws an Error with the service's own words, its `status`, and the `faults` by field. A refused key is also an event. */
async function call(path, options) {
  const key = currentKey();
  const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const response = await fetch(path, { ...options, headers, signal, cache: "no-store" }).catch(() => {
    throw new Error("The service does not answer. Check that it is running, and your connection to it.");
  });
  if (response.status === 401 && key === currentKey()) dispatchEvent(new Event("keyrefused"));
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  const error = new Error(answer?.detail ?? `The answer (status ${response.status}) is not gridhelm's. Check any proxy in between.`);
  throw Object.assign(error, { status: response.status, faults: answer?.errors ?? [] });
}
