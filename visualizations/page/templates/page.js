"use strict";

const tilePanel = document.getElementById("tile");
const stagePicker = document.getElementById("stage");
const shown = (selector) => [...document.querySelectorAll(`[data-stage]:not([hidden]) ${selector}`)];

function showStage() {
  for (const part of document.querySelectorAll("[data-stage]")) {
    part.hidden = Number(part.dataset.stage) !== (stagePicker?.selectedIndex ?? 0);
  }
  const first = shown("[data-tile].core")[0] ?? shown("[data-tile]")[0];
  if (first) showTile(first);
}

// A tile's panel is made of copies of its memory map and its rows of the stall breakdown.
function showTile(cell) {
  document.querySelector(".chosen")?.classList.remove("chosen");
  cell.classList.add("chosen");
  tilePanel.remove();
  const copies = (selector) => shown(selector).map((part) => part.cloneNode(true));
  const heading = document.createElement("h3");
  heading.textContent = cell.querySelector("title").textContent;
  const units = document.createElement("div");
  units.className = "splits";
  units.append(...copies(`[data-unit-of="${cell.dataset.tile}"]`));
  tilePanel.replaceChildren(heading, ...copies(`[data-tiles*="${cell.dataset.tile}"]`), units);
  tilePanel.hidden = false;
  shown(".side")[0].prepend(tilePanel);
}

for (const cell of document.querySelectorAll("[data-tile]")) {
  cell.addEventListener("click", () => showTile(cell));
  cell.addEventListener("keydown", (event) => event.key === "Enter" && showTile(cell));
}
stagePicker?.addEventListener("change", showStage);
showStage();
