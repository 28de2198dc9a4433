// Runs a command in the sandbox of the current directory, as an editor would, and asks on stdin
// about whatever a rule leaves to the user.
// Usage: node example.mjs COMMAND [ARGUMENT...]
import { spawn } from "node:child_process";
import process from "node:process";
import { createInterface } from "node:readline/promises";
import { createMessageConnection, StreamMessageReader, StreamMessageWriter } from "vscode-jsonrpc/node";

/**
 * @typedef {{approvalId: string, program: string, action: string, path?: string, host?: string}} Approval
 * @typedef {{access: string, path?: string, host?: string, layer: string, rule: string | null}} Denial
 * @typedef {{stream: "stdout" | "stderr", data: string, dataBase64?: string}} Output
 * @typedef {{exitCode: number | null, signal: number | null, denials: Denial[]}} Exit
 */

const relay = spawn("realmctl", ["stdio"], { stdio: ["pipe", "pipe", "inherit"] });
const realm = createMessageConnection(new StreamMessageReader(relay.stdout), new StreamMessageWriter(relay.stdin));
const user = createInterface({ input: process.stdin, output: process.stderr });

/** @param {Approval} approval */
async function ask({ approvalId, program, action, path, host }) {
  // Names come from the sandbox, so they are quoted before a terminal sees them.
  const reply = await user.question(`Let ${JSON.stringify(program)} ${action} ${JSON.stringify(path ?? host)}? `);
  await realm.sendRequest("approval.answer", { approvalId, decision: reply === "y" ? "allow" : "deny" });
}

let asked = Promise.resolve();
realm.onNotification("event", (/** @type {{type: string, approval: Approval}} */ event) => {
  if (event.type === "approval") asked = asked.then(() => ask(event.approval));
});
realm.onNotification("process.output", (/** @type {Output} */ { stream, data, dataBase64 }) => {
  process[stream].write(dataBase64 ?? data, dataBase64 ? "base64" : "utf8");
});
/** @type {Promise<Exit>} */
const exited = new Promise((resolve) => realm.onNotification("process.exit", resolve));
realm.listen();

await realm.sendRequest("process.spawn", {
  ensure: { directory: process.cwd() },
  argv: process.argv.slice(2),
  toolDirs: process.env.PATH?.split(":"),
  approver: true,
});
const { exitCode, signal, denials } = await exited;
for (const { access, path, host, layer, rule } of denials) {
  process.stderr.write(`denied: ${access} ${JSON.stringify(path ?? host)} by ${layer} ${JSON.stringify(rule)}\n`);
}
process.exitCode = exitCode ?? 128 + (signal ?? 0);
user.close();
relay.stdin.end();
