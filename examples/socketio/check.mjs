// Checks a running server with npm's client:
//
//	node check.mjs URL [websocket|polling]
//
// It uses up this address's hellos, so restart the server or wait a minute between runs.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { io } from "socket.io-client";

const [url = "http://127.0.0.1:8080", transport = "websocket"] = process.argv.slice(2);
const next = (socket, name) => new Promise((resolve) => socket.once(name, resolve));

async function connect() {
  const socket = io(url, { transports: [transport], forceNew: true, reconnection: false, ackTimeout: 5000 });
  await Promise.race([next(socket, "connect"), next(socket, "connect_error").then((error) => Promise.reject(error))]);
  assert.equal(socket.io.engine.transport.name, transport);
  return socket;
}

async function ask(socket, name) {
  const answer = await socket.timeout(5000).emitWithAck(name);
  console.log(name, JSON.stringify(answer));
  return answer;
}

setTimeout(() => assert.fail("the server has not answered"), 30_000).unref();

let socket = await connect();
for (let i = 0; i < 10; i++) {
  const answer = await ask(socket, "hello");
  if (i < 3) assert.deepEqual(answer, { ok: true });
  else assert.ok(answer.error && answer.retry_after > 0 && answer.retry_after <= 60 - i);
  await sleep(1000);
}

socket.close();
socket = await connect();
assert.ok((await ask(socket, "hello")).error, "reconnecting gave fresh quota");

let late;
const result = next(socket, "report").then((value) => (late = value));
assert.match((await ask(socket, "report")).error, /too long/);
assert.equal(late, undefined, "the result came before the notice");
assert.deepEqual(await result, { rows: 42 });
console.log("late result", JSON.stringify(late));

socket.close();
console.log(`ok over ${transport}`);
