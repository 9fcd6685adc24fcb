// Calls tools through the official MCP client. Takes the server's program, and `[[name, arguments], …]` on stdin.
import { json } from "node:stream/consumers";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const calls = /** @type {[string, Record<string, unknown>][]} */ (await json(process.stdin));
const client = new Client({ name: "tests", version: "1" });
const env = /** @type {Record<string, string>} */ (process.env);
await client.connect(new StdioClientTransport({ command: String(process.argv[2]), args: ["mcp"], env }));
const { tools } = await client.listTools();
const results = [];
for (const [name, input] of calls) {
  results.push(await client.callTool({ name, arguments: input }));
}
console.log(JSON.stringify({ tools, results }));
await client.close();
