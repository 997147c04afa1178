// Runs the module that the worker is named after, for a `Remote`.
// It is a classic script, because MediaPipe needs importScripts, which a module worker lacks.

const loading = import(`./${self.name}.js`);
let previous = Promise.resolve();

self.onmessage = ({ data: { name, args } }) => {
  previous = previous.then(async () => {
    try {
      postMessage({ value: await (await loading)[name](...args) });
    } catch (error) {
      // WebAssembly can throw a bare number.
      postMessage({ error: error instanceof Error ? error : new Error(String(error)) });
    }
  });
};
