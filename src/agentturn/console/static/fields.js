// Draws a form from a JSON Schema, and puts each error by its field.

import { Problem } from "./api.js";
import { choicesOf, control, Unreadable } from "./controls.js";
import { button, fill, h } from "./dom.js";
import { isObject } from "./values.js";
import { titled } from "./words.js";

let serial = 0;

/** With `original`, the form edits it, and `read` gives only what was changed. */
export function fields(schema, original) {
  const whole = resolved(schema, schema);
  const place = { root: schema, label: "Values", value: original, required: true };
  const top = whole.properties ? members(whole, place) : field(whole, place);
  const values = (reading) => top.read("", reading) ?? {};
  let slots = new Map();
  const untouched = original && values({ slots, errors: {} });

  function read() {
    const reading = { slots: (slots = new Map()), errors: {} };
    const typed = values(reading);
    if (Object.keys(reading.errors).length) throw new Problem(422, reading);
    if (!original) return typed;
    const names = Object.keys({ ...untouched, ...typed });
    const changed = names.filter((n) => JSON.stringify(typed[n]) !== JSON.stringify(untouched[n]));
    const cleared = (name) => blank(resolved(whole.properties?.[name], schema));
    return Object.fromEntries(changed.map((name) => [name, typed[name] ?? cleared(name)]));
  }

  /** Returns the errors that belong to no field. */
  function show(errors) {
    for (const slot of slots.values()) slot("");
    const rest = Object.entries(errors).filter(([path, message]) => {
      const steps = path.split(".");
      while (steps.length && !slots.has(steps.join("."))) steps.pop();
      slots.get(steps.join("."))?.(message);
      return !slots.has(steps.join("."));
    });
    top.element.querySelector("[aria-invalid=true]")?.focus();
    return rest.map(([path, message]) => (path ? `${path}: ${message}` : message));
  }
  return { element: top.element, read, show };
}

const blank = (schema) => (schema.type === "string" && !schema.nullable ? "" : null);

/** Follows `$ref`, and reads "this or null" as a nullable this. */
function resolved(schema, root, depth = 0) {
  if (!isObject(schema) || depth > 20) return {};
  const { $ref, ...rest } = schema;
  if ($ref) {
    const target = $ref
      .split("/")
      .slice(1)
      .reduce((at, step) => at?.[step], root);
    return { ...resolved(target, root, depth + 1), title: undefined, ...rest };
  }
  for (const keyword of ["anyOf", "oneOf", "allOf"]) {
    const { [keyword]: options, ...others } = schema;
    const real = options?.filter((option) => option.type !== "null");
    if (real?.length !== 1) continue;
    return { ...resolved(real[0], root, depth + 1), ...others, nullable: options.length > 1 };
  }
  const types = [schema.type].flat().filter((type) => type !== "null");
  if (!Array.isArray(schema.type) || types.length !== 1) return schema;
  return { ...schema, type: types[0], nullable: schema.type.length > 1 };
}

/** Each part is `{element, read(path, reading)}`. Paths are known only when the form is read. */
function field(schema, place) {
  const value = place.value === undefined ? schema.default : place.value;
  const depth = (place.depth ?? 0) + 1;
  const inner = { ...place, value, depth };
  let part;
  if (depth < 6 && schema.properties) {
    part = place.required && !schema.nullable ? members(schema, inner) : optional(schema, inner);
  } else if (depth < 6 && schema.type === "array" && isObject(schema.items)) {
    const choices = choicesOf(resolved(schema.items, place.root));
    part = choices ? checkboxes(choices, inner) : rows(schema, inner);
  } else {
    part = control(schema, value, place.required);
  }
  return labelled(schema, place, part);
}

function labelled(schema, { label, required }, part) {
  const id = `field-${++serial}`;
  const error = h("p.error", { id: `${id}-error` });
  const isOptional = (!required || schema.nullable) && part.input?.type !== "checkbox";
  const name = [schema.title ?? label, isOptional && h("span.muted", " (optional)")];
  const help = schema.description && h("p.help", schema.description);
  const target =
    part.input ?? h("fieldset", { tabindex: -1 }, h("legend", name), help, part.element);
  target.id = id;
  target.setAttribute("aria-describedby", error.id);
  const element = h(
    "div.field",
    part.input && [h("label", { for: id }, name), help],
    target,
    error,
  );
  function read(path, reading) {
    reading.slots.set(path, (message) => {
      fill(error, message);
      target.setAttribute("aria-invalid", Boolean(message));
    });
    try {
      return part.read(path, reading) ?? (required && schema.nullable ? null : undefined);
    } catch (fault) {
      if (!(fault instanceof Unreadable)) throw fault;
      reading.errors[path] = fault.message;
    }
  }
  return { element, read };
}

function members(schema, place) {
  const given = new Map(Object.entries(isObject(place.value) ? place.value : {}));
  const parts = Object.entries(schema.properties).map(([name, member]) => {
    const required = schema.required?.includes(name);
    const own = { ...place, label: titled(name), value: given.get(name), required };
    return [name, field(resolved(member, place.root), own)];
  });
  function read(path, reading) {
    const typed = parts.map(([name, part]) => [
      name,
      part.read(path ? `${path}.${name}` : name, reading),
    ]);
    return Object.fromEntries(
      [...new Map([...given, ...typed])].filter(([, v]) => v !== undefined),
    );
  }
  return {
    element: h(
      "div.fields",
      parts.map(([, part]) => part.element),
    ),
    read,
  };
}

function optional(schema, place) {
  const element = h("div.fields");
  let part;
  function set(isThere) {
    part = isThere ? members(schema, place) : null;
    const toggle = () => (
      set(!isThere),
      element.querySelector("input, select, textarea, button").focus()
    );
    fill(element, part?.element, button(isThere ? "Remove" : "Add", toggle, ".small"));
  }
  set(place.value != null);
  return { element, read: (path, reading) => part?.read(path, reading) };
}

function checkboxes(choices, { value, required }) {
  const boxes = choices.map(([option]) =>
    h("input", { type: "checkbox", checked: value?.includes?.(option) }),
  );
  const element = h(
    "div.checks",
    choices.map(([, label], index) => h("label", boxes[index], label)),
  );
  function read() {
    const chosen = choices.filter((_, index) => boxes[index].checked).map(([option]) => option);
    return chosen.length || required || value ? chosen : undefined;
  }
  return { element, read };
}

function rows(schema, place) {
  const parts = new Set();
  const list = h("div.fields");
  function add(value) {
    const part = field(resolved(schema.items, place.root), {
      ...place,
      label: "Item",
      value,
      required: true,
    });
    const remove = () => (parts.delete(part), row.remove(), more.focus());
    const row = h("div.row", part.element, button("Remove", remove, ".small"));
    parts.add(part);
    list.append(row);
    return row;
  }
  const more = button(
    "Add",
    () => add().querySelector("input, select, textarea")?.focus(),
    ".small",
  );
  if (Array.isArray(place.value)) for (const value of place.value) add(value);
  function read(path, reading) {
    const empty = blank(resolved(schema.items, place.root));
    const items = [...parts].map((part, index) => part.read(`${path}.${index}`, reading) ?? empty);
    return items.length || place.required || place.value ? items : undefined;
  }
  return { element: h("div.fields", list, more), read };
}
