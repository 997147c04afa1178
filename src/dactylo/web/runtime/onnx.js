// ONNX Runtime, on one thread: more need headers that static hosts cannot set.

import { env, InferenceSession } from "../vendor/onnxruntime.js";

/** @param {Blob} wasm */
export async function startRuntime(wasm) {
  env.wasm.numThreads = 1;
  env.wasm.wasmBinary = await wasm.arrayBuffer();
}

/** @param {Blob} graph */
export async function openSession(graph) {
  return InferenceSession.create(await graph.arrayBuffer(), { logSeverityLevel: 3 });
}
