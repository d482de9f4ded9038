// Keeps what is typed into a long form through a reload, Back, and a sign-in that has ended.
// A draft stays in this tab, under its user's name, and signing out removes it.

const form = document.querySelector("form.draft");
const keyOf = (address) => `draft ${document.body.dataset.user} ${address.pathname}${address.search}`;
const pageKey = keyOf(new URL(document.body.dataset.address ?? location.href, location));
const fields = () => [...form.elements].filter((one) => one.name && !["proof", "reviewed", "overwrite", "do"].includes(one.name));
const property = (field) => (field.type === "checkbox" ? "checked" : "value");

// A draft that has been `delivered` comes back only with Back.
function save(key, delivered = false) {
  const values = Object.fromEntries(fields().map((one) => [one.name, one[property(one)]]));
  sessionStorage.setItem(key, JSON.stringify({ values, delivered }));
}

// A page with a note is the answer to a form that worked.
function settleLastSent() {
  const key = sessionStorage.getItem("sent");
  sessionStorage.removeItem("sent");
  if (key && document.getElementById("note")) {
    sessionStorage.setItem(key, JSON.stringify({ ...JSON.parse(sessionStorage.getItem(key)), delivered: true }));
  }
}

function restore() {
  const { values = {}, delivered } = JSON.parse(sessionStorage.getItem(pageKey)) ?? {};
  if (delivered && performance.getEntriesByType("navigation")[0]?.type !== "back_forward") return;
  const changed = fields().filter((one) => one.name in values && one[property(one)] !== values[one.name]);
  if (changed.every((one) => one.type === "hidden")) return;
  for (const one of changed) {
    one[property(one)] = values[one.name];
    if (one.matches("textarea")) one.closest("details")?.setAttribute("open", "");
  }
  document.getElementById("restored").hidden = false;
}

// Under a path prefix, other sites share this storage.
function forgetDrafts() {
  for (const key of Object.keys(sessionStorage)) {
    if (key === "sent" || key.startsWith("draft ")) sessionStorage.removeItem(key);
  }
}

function keepDrafts() {
  document.querySelector("form.who")?.addEventListener("submit", forgetDrafts);
  settleLastSent();
  if (!form) return;
  if (document.body.dataset.address) save(pageKey);
  else restore();
  form.addEventListener("input", () => save(pageKey));
  form.addEventListener("submit", () => {
    // After a sign-in, the browser is sent on to the form's own address.
    const target = keyOf(new URL(form.getAttribute("action"), location));
    save(pageKey, true);
    save(target);
    sessionStorage.setItem("sent", target);
  });
  for (const control of document.querySelectorAll("[data-discard]")) {
    control.addEventListener("click", () => {
      sessionStorage.removeItem(pageKey);
      if (!control.href) location.reload();
    });
  }
}

// A browser may refuse storage, or have no room in it. The forms work all the same.
try {
  keepDrafts();
} catch {}
