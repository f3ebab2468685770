"use strict";

const tilePanel = document.getElementById("tile");
const shown = (selector) => [...document.querySelectorAll(`[data-stage]:not([hidden]) ${selector}`)];

function showStage(index) {
  for (const part of document.querySelectorAll("[data-stage]")) {
    part.hidden = Number(part.dataset.stage) !== index;
  }
  document.querySelector(".chosen")?.classList.remove("chosen");
  tilePanel.hidden = true;
}

// A tile's panel is made of copies of its memory map and its rows of the stall breakdown.
function showTile(cell) {
  document.querySelector(".chosen")?.classList.remove("chosen");
  cell.classList.add("chosen");
  const copies = (selector) => shown(selector).map((part) => part.cloneNode(true));
  const heading = document.createElement("h3");
  heading.textContent = cell.querySelector("title").textContent;
  const units = document.createElement("div");
  units.className = "splits";
  units.append(...copies(`details [data-unit-of="${cell.dataset.tile}"]`));
  tilePanel.replaceChildren(heading, units);
  heading.after(...copies(`[data-tiles*="${cell.dataset.tile}"]`));
  shown(".side")[0].prepend(tilePanel);
  tilePanel.hidden = false;
  tilePanel.scrollIntoView({ block: "nearest" });
}

for (const cell of document.querySelectorAll("[data-tile]")) {
  cell.addEventListener("click", () => showTile(cell));
  cell.addEventListener("keydown", (event) => event.key === "Enter" && showTile(cell));
}

const stagePicker = document.getElementById("stage");
if (stagePicker) {
  stagePicker.addEventListener("change", () => showStage(stagePicker.selectedIndex));
  // A browser may restore the last choice on reload.
  window.addEventListener("pageshow", () => showStage(stagePicker.selectedIndex));
}
