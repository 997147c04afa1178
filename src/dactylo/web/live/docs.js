import { $, element } from "./dom.js";
import { call } from "./http.js";

/** @typedef {Record<string, any>} Json A part of the OpenAPI document. */

const api = await call("/openapi.json");

/**
 * Format a JSON schema as the outline of a value.
 * @param {Json} schema
 * @returns {string}
 */
function outline(schema, indent = "") {
  if (schema.$ref) return outline(api.components.schemas[schema.$ref.split("/").at(-1)], indent);
  if (schema.anyOf)
    return schema.anyOf.map((/** @type {Json} */ each) => outline(each, indent)).join(" | ");
  if (schema.items) return `[${outline(schema.items, indent)}]`;
  if (schema.additionalProperties) return `{name: ${outline(schema.additionalProperties, indent)}}`;
  if (!schema.properties) return schema.contentMediaType ? "file" : (schema.type ?? "any");
  const lines = Object.entries(schema.properties).map(([name, property]) => {
    const mark = schema.required?.includes(name) ? "" : "?";
    const note = property.description ? `  // ${property.description}` : "";
    return `${indent}  ${name}${mark}: ${outline(property, `${indent}  `)}${note}\n`;
  });
  return `{\n${lines.join("")}${indent}}`;
}

/**
 * @param {string} verb
 * @param {Json | undefined} body
 */
function part(verb, body) {
  return Object.entries(body?.content ?? {}).map(([type, { schema }]) =>
    element("pre", `${verb} ${type} ${outline(schema)}`),
  );
}

/** @param {Json} parameter */
function describe({ name, schema, description = "", in: place }) {
  const code = element("code", `${name}: ${outline(schema)}`);
  return element("p", code, ` in the ${place}. ${description}`);
}

$("#about").textContent = api.info.description.replace(/(?<=.)\n(?=.)/g, " ");
for (const [path, methods] of Object.entries(api.paths)) {
  for (const [method, route] of Object.entries(methods)) {
    $("#routes").append(
      element(
        "section",
        element("h2", element("code", `${method.toUpperCase()} ${path}`)),
        element("p", route.description),
        ...(route.parameters ?? []).map(describe),
        ...part("Takes", route.requestBody),
        ...part("Gives", route.responses[200] ?? route.responses[201]),
      ),
    );
  }
}
