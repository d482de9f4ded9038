// Remembers which jobs are ticked while the list refreshes, also when a job moves off the page.

const form = document.querySelector("form.selection");
const chosen = new Set();
const boxes = () => [...form.querySelectorAll("[data-job]")];
let anchor = "";

function show() {
  const [shown, matching, pageBox] = [boxes(), form.elements.matching, document.getElementById("select-page")];
  for (const box of shown) box.checked = matching.checked || chosen.has(box.value);
  const ticked = shown.filter((box) => box.checked).length;
  if (pageBox) {
    Object.assign(pageBox, { hidden: false, checked: ticked === shown.length, indeterminate: ticked > 0 && ticked < shown.length });
  }
  const count = matching.checked ? Number(document.getElementById("jobs").dataset.count) : chosen.size;
  const elsewhere = count > ticked ? `, ${count - ticked} of them not on this page` : "";
  document.getElementById("selected").textContent = `${count} selected${elsewhere}`;
  document.getElementById("selection-bar").hidden = !count;
}

function choose(some, isChosen) {
  if (form.elements.matching.checked) {
    form.elements.matching.checked = false;
    boxes().forEach((box) => chosen.add(box.value));
  }
  some.forEach((box) => (isChosen ? chosen.add(box.value) : chosen.delete(box.value)));
}

function onClick({ target, shiftKey }) {
  if (target.id === "select-page") choose(boxes(), target.checked);
  else if (target.id === "select-none") {
    choose([], false);
    chosen.clear();
  } else if (target.matches("[data-job]")) {
    const shown = boxes();
    const [here, there] = [shown.indexOf(target), shown.findIndex((box) => box.value === anchor)];
    choose(shiftKey && there >= 0 ? shown.slice(Math.min(here, there), Math.max(here, there) + 1) : [target], target.checked);
    anchor = target.value;
  } else if (target.name !== "matching") return;
  show();
}

// The browser itself puts the ticks back after Back.
function adopt() {
  if (!form.elements.matching.checked) boxes().forEach((box) => box.checked && chosen.add(box.value));
  show();
}

if (form) {
  document.getElementById("select-none").hidden = false;
  form.addEventListener("click", onClick);
  form.addEventListener("formdata", ({ formData }) => formData.set("jobs", [...chosen].join(" ")));
  addEventListener("pageshow", adopt);
  addEventListener("refreshed", show);
  adopt();
}
