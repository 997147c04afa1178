export const $ = (selector) => document.querySelector(selector);

/** An element whose children, if they are strings, are only ever text. */
export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** Say how something that the user asked for went. */
export function notify(text) {
  $("#notice").textContent = text;
}

/** Call the server. A refusal throws its reason, with a `status`. */
export async function call(route, body, method = body ? "POST" : "GET") {
  const plain = !body || body instanceof FormData;
  const sent = plain
    ? { body }
    : { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const response = await fetch(route, { method, ...sent }).catch(() => {
    throw new Error("The server cannot be reached. Is dactylo serve still running?");
  });
  const answer = await response.json().catch(() => ({ detail: response.statusText }));
  if (!response.ok) throw Object.assign(new Error(answer.detail), { status: response.status });
  return answer;
}

/** Fill a menu, and keep its choice if that is still there. */
export function offer(select, names) {
  const chosen = select.value;
  select.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
}
