// The input for one value of a JSON Schema. Each is `{input, read}`, and blank reads as undefined.

import { parse } from "./api.js";
import { h } from "./dom.js";
import { asText } from "./values.js";

/** What was typed cannot be sent at all. Everything else is for the server to judge. */
export class Unreadable extends Error {}

export function choicesOf(schema) {
  if ("const" in schema) return [[schema.const, asText(schema.const)]];
  if (schema.enum) return schema.enum.map((value) => [value, asText(value)]);
  const options = schema.oneOf ?? schema.anyOf;
  if (!options?.every((option) => option.const !== undefined)) return null;
  return options.map((option) => [option.const, option.title ?? asText(option.const)]);
}

export function control(schema, value, required) {
  const choices = choicesOf(schema);
  if (choices) return choice(choices, value);
  if (schema.type === "boolean") {
    if (required || value != null) return checkbox(value);
    return choice(
      [
        [true, "Yes"],
        [false, "No"],
      ],
      value,
    );
  }
  if (schema.type === "number" || schema.type === "integer") return number(value);
  if (schema.type === "string" && schema.format === "date-time" && !value) return moment();
  const isAnything = !schema.type && !schema.anyOf && !schema.oneOf && !schema.allOf;
  const isText = schema.type === "string" || (isAnything && typeof (value ?? "") === "string");
  return isText ? text(schema, value ?? "") : json(schema, value);
}

function choice(choices, value) {
  const options = choices.map(([option, label]) =>
    h("option", { selected: option === value }, label),
  );
  const input = h("select", h("option", "Choose…"), options);
  return { input, read: () => choices[input.selectedIndex - 1]?.[0] };
}

function checkbox(value) {
  const input = h("input", { type: "checkbox", checked: value === true });
  return { input, read: () => input.checked };
}

function number(value) {
  const input = h("input", { inputmode: "decimal", value: value == null ? "" : asText(value) });
  function read() {
    const typed = input.value.trim();
    if (!typed) return undefined;
    if (/^-?[1-9]\d*$/.test(typed)) return parse(typed);
    if (/^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(typed) && Number.isFinite(+typed))
      return Number(typed);
    throw new Unreadable("Enter a number with no commas or units, such as 1250.5.");
  }
  return { input, read };
}

function moment() {
  const input = h("input", { type: "datetime-local" });
  return { input, read: () => (input.value ? new Date(input.value).toISOString() : undefined) };
}

function text(schema, value) {
  const type = { date: "date", email: "email", password: "password" }[schema.format];
  const isShort = type || schema.format || schema.maxLength <= 80;
  const input = isShort ? h("input", { type }) : h("textarea", { rows: 1 });
  input.value = value;
  return { input, read: () => input.value || undefined };
}

function json(schema, value) {
  const input = h("textarea.code", { rows: 2, spellcheck: "false" });
  input.value = value == null ? "" : JSON.stringify(value, null, 2);
  function read() {
    try {
      return input.value.trim() ? parse(input.value) : undefined;
    } catch (error) {
      const options = [schema, ...(schema.anyOf ?? schema.oneOf ?? [])];
      if (options.some((option) => [option.type].flat().includes("string"))) return input.value;
      throw new Unreadable(`Enter JSON. ${error.message}`);
    }
  }
  return { input, read };
}
