// node trace_processor.js FOLDER runs Perfetto's trace processor, from the viewer's files in FOLDER.
// It reads a TraceProcessorRpcStream from its input, and writes one with the replies.
"use strict";
const fs = require("fs"), path = require("path"), vm = require("vm");

const read = name => fs.readFileSync(path.join(process.argv[2], name));

// The viewer runs it in a web worker, so this stands in for one. Its only "requests" are for files.
const worker = {
    console: new console.Console(process.stderr),
    crypto: require("crypto").webcrypto,
    location: {href: ""},
    performance, setTimeout, TextDecoder, Uint8Array,
    WorkerGlobalScope: class {},
    XMLHttpRequest: class {
        open(method, name) { this.response = read(name); }
        send() {}
    },
};
worker.self = worker;
vm.runInNewContext(read("engine_bundle.js").toString(), worker);

const port = {postMessage: reply => process.stdout.write(reply)};
worker.onmessage({data: port});
setImmediate(() => port.onmessage({data: new Uint8Array(fs.readFileSync(0))}));
