// The load of the soak, for the given number of seconds. It fails if any call gets another answer than it should.
import assert from "node:assert/strict";
import dns from "node:dns/promises";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http2 from "node:http2";
import https from "node:https";
import net from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import tls from "node:tls";

const API = "https://api.soak.test";
const TEXT_FRAME = Buffer.from([0x81, 0x82, 0, 0, 0, 0, 0x68, 0x69]);
const HEADERS = { authorization: "Bearer placeholder", accept: "*/*", "accept-encoding": "gzip", "user-agent": "soak" };
const large = Buffer.alloc(48 << 10);
const secureContext = tls.createSecureContext();
const kept = new https.Agent({ keepAlive: true, secureContext });
const fresh = new https.Agent({ maxCachedSessions: 0, secureContext });
const pinned = tls.createSecureContext({ ca: readFileSync("ca.crt") });
const session = http2.connect(API);
const end = Date.now() + process.argv[2] * 1000;

// Plain calls come so many at once.
const burst = (work) => (n) => Promise.all(Array.from({ length: process.env.BURST ?? 1 }, () => work(n)));

// Each kind of work, and how many times a second it starts.
const LOAD = {
  "HTTP/1.1, kept connection": [10, burst((n) => call(200, `${API}/read/${n}`))],
  "HTTP/1.1, new connection": [1, burst((n) => call(200, `${API}/read/${n}`, { agent: fresh }))],
  "HTTP/2": [10, burst(multiplexed)],
  "a read with a body": [1, burst((n) => call(200, `${API}/read/${n}?a=1`, { method: "POST" }, large))],
  "gzip answer": [1, () => call(200, `${API}/read/gzip`)],
  "1 MiB download": [0.2, () => call(200, `${API}/read/large`)],
  "event stream, left after 10 s": [0.5, events],
  "WebSocket, 5 s": [0.5, webSocket],
  "tcp stream, 5 s": [0.5, () => converse(net.connect(5432, "db.soak.test"))],
  "tls stream, 5 s": [0.5, () => converse(tls.connect(8443, { ...named("pinned.soak.test"), secureContext: pinned }))],
  "refused path": [2, (n) => call(403, `${API}/other/${n}`)],
  "refused host, each one new": [2, (n) => call(403, `https://host-${n}.soak.test/`, { agent: fresh })],
  "gated write": [1, (n) => call(200, `${API}/write/${n}`, { method: "PUT" }, JSON.stringify({ n }))],
  "DNS question, each one new": [10, (n) => dns.resolve4(`name-${n}.soak.test`)],
};

const rows = await Promise.all(Object.entries(LOAD).map(([name, [rate, work]]) => repeat(name, rate, work)));
console.log(["| Work | Started | Failed |", "|---|--:|--:|", ...rows, ""].join("\n"));
session.close();
kept.destroy();

async function repeat(name, rate, work) {
  let [started, failed] = [0, 0];
  const running = new Set();
  while (Date.now() < end) {
    const one = work(started++).catch((error) => {
      if (!failed++) console.error(`${name}: ${error.message}`);
      process.exitCode = 1;
    });
    running.add(one);
    one.then(() => running.delete(one));
    await sleep(1000 / rate);
  }
  await Promise.all(running);
  return `| ${name} | ${started} | ${failed} |`;
}

async function call(status, url, options = {}, body = undefined) {
  const request = https.request(url, { agent: kept, headers: HEADERS, ...options });
  const [response] = await once(request.end(body), "response");
  await once(response.resume(), "end");
  assert.equal(response.statusCode, status);
}

async function multiplexed(n) {
  const stream = session.request({ ":path": `/read/${n}`, ...HEADERS });
  const [[headers]] = await Promise.all([once(stream, "response"), once(stream.resume(), "end")]);
  assert.equal(headers[":status"], 200);
}

async function events() {
  const [response] = await once(https.get(`${API}/read/events`, { agent: fresh }), "response");
  let heard = 0;
  for await (const _ of response) if (++heard === 20) return;
  assert.fail("the stream ended");
}

async function webSocket() {
  const headers = { connection: "Upgrade", upgrade: "websocket", "sec-websocket-version": 13 };
  const request = https.get(`${API}/socket`, { agent: fresh, headers });
  request.on("response", (response) => request.destroy(new Error(`status ${response.statusCode}`)));
  await converse((await once(request, "upgrade"))[1]);
}

async function converse(socket) {
  for (let turn = 0; turn < 5; turn++) {
    socket.write(TEXT_FRAME);
    const [[echoed]] = await Promise.all([once(socket, "data", { signal: AbortSignal.timeout(30_000) }), sleep(1000)]);
    assert.deepEqual(echoed, TEXT_FRAME);
  }
  await once(socket.end(), "close");
}

function named(host) {
  return { host, servername: host };
}
