// Small comforts for forms. Every form works without them.

const all = (selector) => document.querySelectorAll(selector);

// In the answer to a form. A refused dialog opens again, and Reload and Back must not send the form twice.
if (document.body.dataset.address) {
  const sent = [...all(".dialog form")].filter((form) => new URL(form.getAttribute("action"), location).pathname === location.pathname);
  const refusal = document.querySelector("main > [role=alert].bad");
  if (refusal && sent.length === 1) {
    sent[0].before(refusal);
    sent[0].closest(".dialog").showPopover();
  }
  history.replaceState(null, "", document.body.dataset.address + location.hash);
}

// An invitation's key is in the fragment, which no server sees. It must not stay in the address bar either.
function takeKey() {
  const field = document.querySelector(".from-link input");
  if (!field) return;
  field.value = location.hash.slice(1) || field.value || history.state || "";
  history.replaceState(field.value, "", location.pathname);
  const name = field.value.match(/^paddle\.([-a-z0-9]+)\.[-\w]{43}$/)?.[1];
  field.parentElement.hidden = Boolean(name);
  const owner = document.getElementById("owner");
  if (owner && name) {
    owner.hidden = false;
    owner.querySelector("input").value = name;
  }
  field.form.querySelector(name ? "#name, #password" : "#key").focus();
}
takeKey();
addEventListener("hashchange", takeKey);

for (const button of all("[data-copy]")) {
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(document.getElementById(button.dataset.copy).textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}

// Arrow keys change a closed list at each step, so only a choice made with a pointer goes at once.
let pointing = false;
addEventListener("pointerdown", () => (pointing = true));
addEventListener("keydown", (event) => {
  pointing = false;
  const part = event.key === "Enter" && event.target.matches("input") && event.target.closest("[data-enter]");
  if (part) {
    event.preventDefault();
    part.querySelector("button").click();
  }
});
addEventListener("change", (event) => {
  if (pointing && event.target.matches("[data-go]")) event.target.form.requestSubmit();
});

// A double click must not submit two jobs. A download leaves the page as it is, and so is let through.
addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post" || form.matches(".download")) return;
  if (form.ariaBusy) event.preventDefault();
  form.ariaBusy = "true";
  setTimeout(() => (form.ariaBusy = null), 10_000);
});
addEventListener("pageshow", () => all("form").forEach((form) => (form.ariaBusy = null)));

function numberLines(editor) {
  const area = editor.querySelector("textarea");
  const gutter = document.createElement("div");
  const marked = new Set(editor.dataset.marked.split(" ").map(Number));
  const follow = () => (gutter.scrollTop = area.scrollTop);
  function draw() {
    const count = area.value.split("\n").length;
    if (count === gutter.childElementCount) return;
    // Once lines have come or gone, the marks would be beside the wrong ones.
    if (gutter.childElementCount) marked.clear();
    gutter.replaceChildren();
    for (let line = 1; line <= count; line++) {
      gutter.appendChild(document.createElement(marked.has(line) ? "mark" : "span")).textContent = line;
    }
    follow();
  }
  function goTo(line, column) {
    const lines = area.value.split("\n");
    const start = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
    area.setSelectionRange(start + column - 1, start + (lines[line - 1] ?? "").length);
    area.scrollTop = (line - 5) * parseFloat(getComputedStyle(area).lineHeight);
  }
  gutter.className = "gutter";
  gutter.ariaHidden = "true";
  editor.prepend(gutter);
  area.addEventListener("input", draw);
  area.addEventListener("scroll", follow);
  draw();
  const links = all(`[data-line][href="#${area.id}"]`);
  for (const link of links) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      area.focus();
      goTo(Number(link.dataset.line), Number(link.dataset.column));
    });
  }
  const [first] = links;
  if (first) goTo(Number(first.dataset.line), Number(first.dataset.column));
}
all(".editor").forEach(numberLines);

// Windows PowerShell saves UTF-16, with a byte order mark.
for (const input of all("[data-open]")) {
  input.parentElement.hidden = false;
  input.addEventListener("change", async () => {
    const [file] = input.files;
    if (!file) return;
    const area = document.getElementById(input.dataset.open);
    const bytes = new Uint8Array(await file.slice(0, 2 ** 20 + 1).arrayBuffer());
    const encoding = { 0xfffe: "utf-16le", 0xfeff: "utf-16be" }[bytes[0] * 256 + bytes[1]] ?? "utf-8";
    try {
      if (bytes.length > 2 ** 20) throw new RangeError();
      area.value = new TextDecoder(encoding, { fatal: true }).decode(bytes);
      area.dispatchEvent(new Event("input", { bubbles: true }));
    } catch {
      input.value = "";
      alert("That file is over 1 MiB, or is not text in UTF-8 or UTF-16.");
    }
  });
}
