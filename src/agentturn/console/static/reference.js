// The API's reference, drawn from its OpenAPI document.

import { fill, h, notice } from "./dom.js";
import { disclosure } from "./values.js";

const nameOf = (schema) => schema.$ref.split("/").at(-1);

function typeOf(schema = {}) {
  const options = schema.anyOf ?? schema.oneOf;
  if (schema.$ref) return nameOf(schema);
  if (options) return options.map(typeOf).join(" | ");
  if (schema.enum || "const" in schema)
    return (schema.enum ?? [schema.const]).map((v) => JSON.stringify(v)).join(" | ");
  return schema.type === "array" ? `(${typeOf(schema.items)})[]` : (schema.type ?? "any");
}

const rows = (pairs) =>
  h(
    "dl.values",
    pairs.map(([name, ...about]) => h("div", h("dt", h("code", name)), h("dd", about))),
  );

function members({ properties = {}, required = [] }) {
  return rows(
    Object.entries(properties).map(([name, schema]) => [
      name,
      typeOf(schema),
      required.includes(name) && ", required",
    ]),
  );
}

function operation(
  method,
  path,
  { description, parameters = [], requestBody, responses },
  schemas,
) {
  const json = (part) => part?.content?.["application/json"]?.schema;
  const body = [json(requestBody), ...(json(requestBody)?.anyOf ?? [])].find(
    (schema) => schema?.$ref,
  );
  description = description?.replaceAll("`", "");
  const summary = [h("code", `${method.toUpperCase()} ${path}`), h("span.muted", description)];
  return disclosure(".step", summary, () => [
    h("p", description),
    parameters.length > 0 && [
      h("h3", "Parameters"),
      rows(parameters.map((p) => [p.name, `${typeOf(p.schema)}, in the ${p.in}`])),
    ],
    body && [h("h3", "Body"), members(schemas[nameOf(body)])],
    h("h3", "Answers"),
    rows(
      Object.entries(responses).map(([status, answer]) => [
        status,
        answer.description,
        json(answer) && `: ${typeOf(json(answer))}`,
      ]),
    ),
  ]);
}

function draw({ paths, components: { schemas } }) {
  const sections = new Map();
  for (const [path, methods] of Object.entries(paths)) {
    for (const [method, about] of Object.entries(methods)) {
      sections.set(about.tags[0], [
        ...(sections.get(about.tags[0]) ?? []),
        operation(method, path, about, schemas),
      ]);
    }
  }
  const types = Object.entries(schemas).map(([name, schema]) =>
    disclosure(".step", h("code", name), () => members(schema)),
  );
  return [...sections, ["Types", types]].map(([title, items]) =>
    h("section.card.panel", h("h2", title), items),
  );
}

export function reference() {
  const body = h("div.stack");
  fetch("openapi.json")
    .then((response) => response.json())
    .then(
      (document) => fill(body, draw(document)),
      (error) => fill(body, notice("bad", error.message)),
    );
  const title = h(
    "div",
    h("h1", "HTTP API"),
    h("p.muted", "Everything on these pages is done through it"),
  );
  return h(
    "div.page",
    h("header.title", title, h("a.button", { href: "openapi.json" }, "OpenAPI document")),
    body,
  );
}
