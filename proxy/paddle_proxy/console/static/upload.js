// Uploads files in pieces, each with its checksum, by the same routes as paddlectl.

const PIECE_BYTES = 8 * 2 ** 20;
const ATTEMPTS = 4;
// As in `paddlectl submit`.
const LEFT_OUT = /\/(\.git|\.venv|__pycache__|\.ipynb_checkpoints)\/|\/\.DS_Store$/;
const ENVIRONMENT = /^(.+\/)(pyvenv\.cfg$|conda-meta\/)/;

const panel = document.getElementById("uploads");
const state = document.getElementById("upload-state");
const stop = document.getElementById("upload-stop");
const queue = [];
let run = null;
let leftOut = 0;

function call(method, query, body, progressed) {
  return new Promise((resolve, reject) => {
    if (run.stopped) return reject({ message: "stopped" });
    const request = (run.request = new XMLHttpRequest());
    request.open(method, `${panel.dataset.route}?${new URLSearchParams(query)}`);
    request.setRequestHeader("Accept", "application/json");
    request.setRequestHeader("X-Paddle-Proof", panel.dataset.proof);
    if (body) request.setRequestHeader("Content-Type", "application/octet-stream");
    request.upload.onprogress = (event) => progressed?.(event.loaded);
    request.onerror = request.onabort = () => reject({ message: "the connection was lost", again: true });
    request.onload = () => {
      let answer = { message: `the server answered ${request.status}` };
      try {
        answer = JSON.parse(request.responseText);
      } catch {}
      const again = answer.reason === "Restart" || [429, 502, 503, 504].includes(request.status);
      if (request.status === 200 && "version" in answer) resolve(answer);
      else reject({ message: answer.message, again, taken: answer.reason === "AlreadyExists" });
    };
    request.send(body);
  });
}

// After a lost connection it goes on from what the server holds, if that is exactly what this run has sent.
async function send(file, path, replace, progressed) {
  const where = { path, size: file.size, replace };
  // A browser does not tell a file's permissions.
  const executable = (await file.slice(0, 2).text()) === "#!";
  let [offset, furthest] = [0, 0];
  for (let failures = 0; ; ) {
    try {
      let { version, offset: held } = await call("POST", where);
      if (held !== offset) offset = 0;
      while (version) {
        const piece = await file.slice(offset, offset + PIECE_BYTES).arrayBuffer();
        const body = new Blob([piece, await crypto.subtle.digest("SHA-256", piece)]);
        ({ version } = await call("PUT", { ...where, offset, version, executable }, body, (sent) => progressed(offset + sent)));
        offset += piece.byteLength;
        if (offset > furthest) [furthest, failures] = [offset, 0];
      }
      return;
    } catch (error) {
      if (!error.again || run.stopped || ++failures >= ATTEMPTS) throw error;
      await new Promise((resolve) => setTimeout(resolve, 1000 * 2 ** failures));
    }
  }
}

async function drain() {
  const bar = panel.querySelector("progress");
  const faults = document.getElementById("upload-faults");
  const fault = (name, message) => (faults.appendChild(document.createElement("li")).textContent = `${name}: ${message}`);
  const taken = [];
  let [done, bytes, repeated] = [0, 0, 0];
  run = { stopped: false };
  faults.replaceChildren();
  panel.hidden = stop.hidden = false;
  for (let index = 0; index < queue.length && !run.stopped; index++) {
    const [file, name, replace] = queue[index];
    state.textContent = `Uploading ${name}${queue.length > 1 ? ` (${index + 1} of ${queue.length})` : ""}`;
    bar.max = queue.reduce((sum, [one]) => sum + one.size + 1, 0);
    try {
      await send(file, `${panel.dataset.folder}/${name}`, replace, (sent) => (bar.value = bytes + sent));
      done++;
    } catch (error) {
      if (run.stopped) break;
      if (error.taken) taken.push([file, name, true]);
      else fault(name, error.message);
    }
    bar.value = bytes += file.size + 1;
    // The server knows of names that this page does not show, such as a file that a job has just written.
    if (taken.length && index === queue.length - 1) {
      const again = taken.splice(0);
      if (askToReplace(again.map(([, name]) => name))) {
        again.forEach((one) => queue.push(one));
        repeated += again.length;
      } else again.forEach(([, name]) => fault(name, "it is here already, and was kept"));
    }
  }
  const count = queue.length - repeated;
  state.textContent = `Uploaded ${done} of ${count} file${count === 1 ? "" : "s"}`;
  if (leftOut) state.append(`, and left out ${leftOut} of .git, .venv and caches`);
  stop.hidden = true;
  queue.length = leftOut = 0;
  run = null;
  dispatchEvent(new Event("changed"));
}

function askToReplace(names) {
  const more = names.length > 10 ? ` and ${names.length - 10} more` : "";
  return confirm(`${names.slice(0, 10).join(", ")}${more} ${names.length > 1 ? "are" : "is"} here already. Replace the files that have the same names?`);
}

function add(chosen) {
  const environments = [...new Set(chosen.map(([, name]) => name.match(ENVIRONMENT)?.[1]).filter(Boolean))];
  const files = chosen.filter(([, name]) => !LEFT_OUT.test(name) && !environments.some((one) => name.startsWith(one)));
  const ignoring = files.some(([, name]) => name.endsWith("/.paddleignore"));
  if (ignoring && !confirm("The files that .paddleignore lists are uploaded too, and are left out when you submit a job. Upload the folder?")) return;
  const present = new Set([...document.querySelectorAll("[data-name]")].map((link) => link.dataset.name));
  const clashing = [...new Set(files.map(([, name]) => name.split("/")[0]))].filter((name) => present.has(name));
  if (clashing.length && !askToReplace(clashing)) return;
  files.forEach(([file, name]) => queue.push([file, name, clashing.includes(name.split("/")[0])]));
  leftOut += chosen.length - files.length;
  if (!run && queue.length) drain();
}

async function* walk(entry) {
  if (entry.isFile) return yield [await new Promise((...ends) => entry.file(...ends)), entry.fullPath.slice(1)];
  const reader = entry.createReader();
  for (let some; (some = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
    for (const one of some) yield* walk(one);
  }
}

if (panel) {
  for (const button of document.querySelectorAll("[data-pick]")) {
    const input = document.getElementById(button.dataset.pick);
    button.hidden = false;
    button.addEventListener("click", () => input.click());
    input.addEventListener("change", () => {
      add([...input.files].map((file) => [file, file.webkitRelativePath || file.name]));
      input.value = "";
    });
  }
  stop.addEventListener("click", () => {
    run.stopped = true;
    run.request?.abort();
  });
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", async (event) => {
    event.preventDefault();
    const files = [];
    const dropped = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    for (const [entry, file] of dropped.map((item) => [item.webkitGetAsEntry(), item.getAsFile()])) {
      if (!entry?.isDirectory) files.push([file, file.name]);
      else for await (const one of walk(entry)) files.push(one);
    }
    add(files);
  });
  addEventListener("beforeunload", (event) => run && event.preventDefault());
}
