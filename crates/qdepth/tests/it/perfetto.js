// Loads a trace into Perfetto's trace processor, and prints the one text cell of each query.
//
//     node perfetto.js WEB_DIST TRACE QUERY...
//
// WEB_DIST holds a build of Perfetto's web interface. Its engine is made to run in a web worker, so
// this gives it the little of one that it needs, and speaks its protocol of protobuf messages.
"use strict";
const fs = require("fs"), path = require("path"), vm = require("vm");

const [dist, trace, ...queries] = process.argv.slice(2);
const build = path.join(dist, fs.readdirSync(dist).find((name) => /^v\d/.test(name)));

const varint = (n) => (n < 128 ? [n] : [(n % 128) + 128, ...varint(Math.floor(n / 128))]);
const number = (field, n) => Buffer.from([...varint(field * 8), ...varint(n)]);
const nested = (field, bytes) => Buffer.concat([Buffer.from([...varint(field * 8 + 2), ...varint(bytes.length)]), bytes]);

// The length-delimited values of one field of a message.
function values(message, field) {
  const found = [];
  let at = 0;
  const next = () => (message[at] < 128 ? message[at++] : (message[at++] % 128) + 128 * next());
  while (at < message.length) {
    const [tag, n] = [next(), next()];
    if (tag % 8 !== 2) continue;
    if (tag >> 3 === field) found.push(message.subarray(at, at + n));
    at += n;
  }
  return found;
}

class XMLHttpRequest {
  open(_, name) { this.file = path.join(build, name); }
  send() { this.response = new Uint8Array(fs.readFileSync(this.file)).buffer; }
}
const quiet = { log() {}, warn() {}, error: console.error };
const worker = { XMLHttpRequest, WorkerGlobalScope: class {}, location: { href: "file:///" }, console: quiet };
Object.assign(worker, { self: worker, Uint8Array, TextDecoder, URL, performance, setTimeout, crypto: require("crypto").webcrypto });
vm.runInNewContext(fs.readFileSync(path.join(build, "engine_bundle.js"), "utf8"), worker);

let replies = [], sequence = 0;
const port = { postMessage: (bytes) => replies.push(bytes) };
const [APPEND, FINALIZE, QUERY] = [1, 2, 3];

// Gives the results in `field` of the replies, and fails if one has text in its field `error`.
function call(method, body, field, error) {
  replies = [];
  port.onmessage({ data: nested(1, Buffer.concat([number(1, sequence++), number(2, method), body])) });
  const results = values(Buffer.concat(replies), 1).flatMap((reply) => values(reply, field));
  for (const text of results.flatMap((result) => values(result, error))) if (text.length) throw new Error(text);
  return results;
}

setImmediate(() => {
  worker.onmessage({ data: port });
  call(APPEND, nested(101, fs.readFileSync(trace)), 201, 2);
  call(FINALIZE, Buffer.alloc(0), 212, 1);
  for (const query of queries) {
    const batches = call(QUERY, nested(103, nested(1, Buffer.from(query))), 203, 2).flatMap((result) => values(result, 3));
    console.log(Buffer.concat(batches.flatMap((batch) => values(batch, 5))).toString().replace(/\0$/, ""));
  }
});
