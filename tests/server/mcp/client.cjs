// Finishes the first task in the inbox with the official TypeScript SDK, and prints what it saw.
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

async function main(command, ...args) {
  const headers = { Authorization: `Bearer ${process.env.POSTBELL_TOKEN}` };
  const transport = command
    ? new StdioClientTransport({ command, args, env: process.env })
    : new StreamableHTTPClientTransport(new URL(`${process.env.POSTBELL_URL}/mcp`), { requestInit: { headers } });
  const client = new Client({ name: "test", version: "1" });
  await client.connect(transport);
  const { tools } = await client.listTools();
  const inbox = await client.callTool({ name: "inbox", arguments: {} });
  const [{ id }] = JSON.parse(inbox.content[0].text.split("\n").pop()).items;
  const done = await client.callTool({ name: "done", arguments: { id, summary: "From TypeScript" } });
  console.log(JSON.stringify({ offered: tools.some((tool) => tool.name === "done"), refused: done.isError }));
  await client.close();
}

main(...process.argv.slice(2));
