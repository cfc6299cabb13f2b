// The client command that the conformance suite starts. It hands its scenario to conformance.py.

const [address, url] = process.argv.slice(2);
const scenario = process.env.MCP_CONFORMANCE_SCENARIO;
const given = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const response = await fetch(address, {
  method: "POST",
  headers: { "Content-Type": "application/json" },
  body: JSON.stringify({ url, scenario, given }),
});
const fault = response.ok ? await response.json() : await response.text();
if (fault) {
  console.error(fault);
  process.exitCode = 1;
}
