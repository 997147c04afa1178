// The service worker, which keeps a copy of the site so that it opens without a network.
// The page registers it with the site's version in its address, so a new export installs anew.

const worker = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));
const PREFIX = `dactylo ${worker.registration.scope} `; // other sites on the host share the caches
const CACHE = PREFIX + new URL(location.href).searchParams.get("v");
// In milliseconds. A page from the host may be a newer export, so its files get more time.
const [PAGE_WAIT, FILE_WAIT] = [3000, 15000];
let isHostDown = false;

async function install() {
  /** @type {import("./runtime/site.js").Index} */
  const index = await (await fetch("site.json", { cache: "no-cache" })).json();
  const downloads = new Set([...index.model_files, ...index.tracker_files]);
  const paths = Object.entries(index.files).map(([path, { hash }]) =>
    downloads.has(path) ? `${path}?v=${hash}` : path,
  );
  const cache = await caches.open(CACHE);
  const wanted = ["site.json", ...paths.filter((path) => !path.endsWith(".d.ts"))];
  await cache.addAll(wanted.map((path) => new Request(path, { cache: "no-cache" })));
  // Many hosts redirect index.html to its folder, and a page cannot open from a cached redirect.
  const page = /** @type {Response} */ (await cache.match("index.html", { ignoreVary: true }));
  await cache.put(
    "./",
    new Response(await page.blob(), { headers: { "Content-Type": "text/html" } }),
  );
  await worker.skipWaiting();
}

async function activate() {
  const older = (await caches.keys()).filter((name) => name.startsWith(PREFIX) && name !== CACHE);
  await Promise.all(older.map((name) => caches.delete(name)));
  await worker.clients.claim();
}

/**
 * An address with a version never changes, so its copy comes first. For the rest the network does.
 * @param {Request} request
 */
async function respond(request) {
  const url = new URL(request.url);
  const isPage = request.mode === "navigate";
  const key = isPage ? url.pathname.replace(/\/index\.html$/, "/") : request;
  const copy = await caches.match(key, { cacheName: CACHE, ignoreVary: true });
  if (!copy) return fetch(request);
  if (!isPage && url.searchParams.has("v")) return copy;
  // Once the host has failed, the copy serves the rest of the visit, with no wait for each file.
  if (isPage) isHostDown = false;
  const answer = isHostDown ? null : await fromHost(request, isPage ? PAGE_WAIT : FILE_WAIT);
  isHostDown ||= !answer;
  return answer ?? copy;
}

/**
 * Return the host's answer, or null if it is unreachable, overloaded, or not done in time.
 * @param {RequestInfo} request
 * @param {number} milliseconds
 */
async function fromHost(request, milliseconds) {
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(), milliseconds);
  try {
    // Past the browser's cache, which could pair an old page with new models.
    const response = await fetch(request, { cache: "no-cache", signal: late.signal });
    if (response.status >= 500 || [408, 429].includes(response.status)) return null;
    await response.clone().arrayBuffer(); // a host can also hang halfway
    return response;
  } catch {
    return null;
  } finally {
    clearTimeout(timer);
  }
}

/** Leave once the site has gone, as when another program has taken its port on localhost. */
async function retireIfGone() {
  const response = await fromHost("site.json", PAGE_WAIT);
  if (response?.status !== 404) return;
  await Promise.all([caches.delete(CACHE), worker.registration.unregister()]);
}

worker.addEventListener("install", (event) => event.waitUntil(install()));
worker.addEventListener("activate", (event) => event.waitUntil(activate()));
worker.addEventListener("fetch", (event) => {
  const { request } = event;
  const isOurs = request.method === "GET" && request.url.startsWith(worker.registration.scope);
  if (isOurs) event.respondWith(respond(request));
  if (request.mode === "navigate") event.waitUntil(retireIfGone());
});
