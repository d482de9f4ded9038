// Makes a long request over a WebSocket, which is not one of the six connections that a browser has to a host.

// Resolves to a Response, as fetch does, once the server has sent something or has finished.
// It resolves to null if no WebSocket opens, as behind a load balancer that passes none. The caller then polls.
export function fetchOverSocket(address, signal) {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const socket = new WebSocket(new URL(address, location).href.replace(/^http/, "ws"));
    let [opened, body] = [false, null];
    const stream = new ReadableStream({ start: (controller) => (body = controller) });
    const response = new Response(stream);
    function fail(error) {
      socket.onmessage = socket.onclose = null;
      socket.close();
      body.error(error);
      reject(error);
    }
    const abort = () => fail(signal.reason);
    signal.addEventListener("abort", abort);
    socket.binaryType = "arraybuffer";
    socket.onopen = () => (opened = true);
    socket.onmessage = ({ data }) => {
      if (typeof data === "string") {
        const { code, details } = JSON.parse(data);
        return resolve(new Response(data, { status: code, headers: { "Retry-After": details?.retryAfterSeconds ?? 0 } }));
      }
      body.enqueue(new Uint8Array(data));
      resolve(response);
    };
    socket.onclose = ({ code }) => {
      signal.removeEventListener("abort", abort);
      if (!opened) return resolve(null);
      if (code !== 1000) return fail(new Error("the connection was lost"));
      body.close();
      resolve(response);
    };
  });
}
