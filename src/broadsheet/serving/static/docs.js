// FastAPI's own page would run a CDN's script beside the console, where the API key is.
import { byId, element } from "./dom.js";

const spec = await (await fetch("openapi.json")).json();
const resolved = (schema) => (schema?.$ref ? spec.components.schemas[schema.$ref.split("/").pop()] : schema);
const jsonOf = (part) => resolved(part?.content?.["application/json"]?.schema);

function kind(schema) {
  if (schema.anyOf) return schema.anyOf.filter(({ type }) => type !== "null").map(kind).join(" or ");
  if (schema.$ref) return `{${Object.keys(resolved(schema).properties).join(", ")}}`;
  if (schema.enum) return schema.enum.join(" or ");
  const most = schema.maxItems ?? schema.maximum;
  return (schema.items ? `list of ${kind(schema.items)}` : schema.type) + (most ? `, up to ${most}` : "");
}

function table(heading, schema) {
  const rows = Object.entries(schema?.properties ?? {}).map(([name, field]) => {
    const given = field.default === undefined ? "" : JSON.stringify(field.default);
    const example = field.examples ? ` Example: ${JSON.stringify(field.examples[0])}` : "";
    const need = heading !== "Answer" && schema.required?.includes(name) ? "required" : given;
    const cells = [element("code", {}, name), kind(field), need, (field.description ?? "") + example];
    return element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
  });
  return rows.length > 0 && element("table", {}, element("caption", {}, heading), ...rows);
}

for (const [path, methods] of Object.entries(spec.paths)) {
  for (const [method, operation] of Object.entries(methods)) {
    const query = (operation.parameters ?? []).filter((one) => one.in === "query");
    const parts = [
      element("h2", {}, element("code", {}, `${method.toUpperCase()} ${path}`)),
      element("p", {}, operation.description),
      table("Query", { properties: Object.fromEntries(query.map((one) => [one.name, one.schema])) }),
      table("Body", jsonOf(operation.requestBody)),
      table("Answer", jsonOf(operation.responses[200])),
    ];
    byId("operations").append(element("section", {}, ...parts));
  }
}
