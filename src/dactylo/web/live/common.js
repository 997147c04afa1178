export const $ = (selector) => document.querySelector(selector);

/** Make an element. Children that are strings become text, never HTML. */
export function element(tag, ...children) {
  const created = document.createElement(tag);
  created.append(...children);
  return created;
}

/** Show the outcome of the user's last action. */
export function notify(text) {
  $("#notice").textContent = text;
}

/** Call the server. An error response throws its message, with a `status`. */
export async function call(route, body, method = body ? "POST" : "GET") {
  const raw = !body || body instanceof FormData;
  const request = raw
    ? { body }
    : { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const response = await fetch(route, { method, ...request }).catch(() => {
    throw new Error("The server cannot be reached. Is dactylo serve still running?");
  });
  const answer = await response.json().catch(() => ({ detail: response.statusText }));
  if (!response.ok) throw Object.assign(new Error(answer.detail), { status: response.status });
  return answer;
}

/** Fill a menu, and keep its choice if that is still there. */
export function setOptions(select, names) {
  const chosen = select.value;
  select.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
}
