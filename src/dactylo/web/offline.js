// The service worker, which keeps a copy of the site so that it opens without a network.
// The page registers it with the site's version in its address, so a new export installs anew.

const worker = /** @type {ServiceWorkerGlobalScope} */ (/** @type {unknown} */ (self));
const PREFIX = `dactylo ${worker.registration.scope} `; // other sites on the host share the caches
const CACHE = PREFIX + new URL(location.href).searchParams.get("v");

async function install() {
  /** @type {import("./runtime/site.js").Index} */
  const index = await (await fetch("site.json", { cache: "no-cache" })).json();
  const downloads = new Set([...index.model_files, ...index.tracker_files]);
  const paths = Object.entries(index.files).map(([path, { hash }]) =>
    downloads.has(path) ? `${path}?v=${hash}` : path,
  );
  const cache = await caches.open(CACHE);
  // Many hosts redirect index.html to its folder, and a page cannot open from a cached redirect.
  const wanted = ["./", "site.json", ...paths.filter((path) => path !== "index.html")];
  await cache.addAll(wanted.map((path) => new Request(path, { cache: "no-cache" })));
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
  return fetch(request).then(
    (response) => (response.status < 500 ? response : copy),
    () => copy,
  );
}

worker.addEventListener("install", (event) => event.waitUntil(install()));
worker.addEventListener("activate", (event) => event.waitUntil(activate()));
worker.addEventListener("fetch", (event) => {
  const { request } = event;
  const isOurs = request.method === "GET" && request.url.startsWith(worker.registration.scope);
  if (isOurs) event.respondWith(respond(request));
});
