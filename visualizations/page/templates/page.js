// Choosing a stage, a tile or a buffer.

const tilePanel = one("#tile");
const stagePicker = one("#stage");
const cellAt = (tile) => every("[data-tile]").find((cell) => cell.dataset.tile === tile);

// Each section keeps the parts of all stages, and has the chosen one's in the document.
const stagedParts = every(".staged").map((place) => ({ place, parts: [...place.children] }));

let latestStage = 0;

// A packed part is markup that the page's templates wrote, with every name in it escaped.
async function unpackStage(index) {
  const stage = DATA.stages[index];
  stage.units ??= await unpack(stage.packedUnits);
  for (const { parts } of stagedParts) {
    const innerHTML = parts[index].dataset.packed && (await unpack(parts[index].dataset.packed));
    if (parts[index].dataset.packed) parts[index] = element("div", { innerHTML });
  }
}

// Without a tile, the chosen one stays if it has work in the new stage.
async function showStage(index, tile) {
  latestStage = index;
  await unpackStage(index);
  if (latestStage !== index) return;
  chosen.stage = index;
  one("#array").append(tilePanel);
  for (const { place, parts } of stagedParts) place.replaceChildren(parts[index]);
  if (stagePicker) stagePicker.selectedIndex = index;
  every(".stages tr").forEach((row, at) => row.classList.toggle("chosen", at === index + 1));
  one(".side").append(tilePanel);
  const kept = cellAt(chosen.tile)?.matches(":not(.unused, .idle)") ? chosen.tile : null;
  showTile(cellAt(tile ?? kept) ?? one("[data-tile].core") ?? one("[data-tile]:not(.unused)") ?? one("[data-tile]"));
  showPanelCode();
  showStageCode();
  showUnits();
}

function unitRow(unit) {
  const total = unit.cycles.reduce((sum, [, , cycles]) => sum + cycles, 0);
  const bar = unit.cycles.map(([reason, family, cycles]) =>
    element("i", { style: `width:${(100 * cycles) / total}%;background:${stageData().colours[family]}`, title: `${reason}: ${whole(cycles)} cycles` }),
  );
  const ranked = unit.cycles.toSorted((a, b) => (b[0] === "busy") - (a[0] === "busy") || b[2] - a[2]);
  const gist = ranked.slice(0, 4).map(([reason, , cycles]) => `${percentage(cycles / total)} ${reason}`);
  return element("div", {}, element("span", {}, unit.name), element("p", {}, ...bar), element("span", {}, gist.join(", ")));
}

function showUnits() {
  one("#units .splits").replaceChildren(...(one("#units").open ? chosenLanes("all").map(unitRow) : []));
}

function showTile(cell) {
  const tile = (chosen.tile = cell.dataset.tile);
  for (const other of every("[data-tile].chosen")) other.classList.remove("chosen");
  cell.classList.add("chosen");
  makeTabStop(cell);
  for (const link of every("[data-link]")) link.classList.toggle("near", link.dataset.link.includes(tile));
  const units = unitsOf(tile);
  const maps = every("#memory .map").filter((map) => map.dataset.tiles.includes(tile));
  one("h3", tilePanel).textContent = one("title", cell).textContent;
  one(".memory", tilePanel).replaceChildren(...maps.map((map) => map.cloneNode(true)));
  one(".splits", tilePanel).replaceChildren(...units.map(unitRow));
  one(".key", tilePanel).replaceChildren(...colourKey(new Set(units.flatMap((unit) => unit.cycles.map(([, family]) => family)))));
  tilePanel.hidden = false;
  hideCrampedLabels();
  showLanes();
  history.replaceState(null, "", `#stage=${chosen.stage + 1}&tile=${coordinates(tile)}`);
}

async function chooseTile(cell) {
  showTile(cell);
  await Promise.all([showPanelCode(), showTileCode()]);
  tilePanel.scrollIntoView({ block: "nearest" });
}

function chooseBuffer(map, block) {
  const tile = map.dataset.tiles.includes(chosen.tile) ? chosen.tile : map.dataset.tiles.match(/\(.*?\)/)[0];
  const select = (lines) => bufferExcerpt(lines, tile, block.dataset.address);
  showCode(`${block.title} in tile ${tile}`, select).then(() => one("#code")?.scrollIntoView());
}

// The grid is one stop for Tab, and the arrow keys move within it.
function makeTabStop(cell) {
  for (const other of every("[data-tile][tabindex]")) other.setAttribute("tabindex", -1);
  cell.setAttribute("tabindex", 0);
}

const GRID_STEPS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, 1],
  ArrowDown: [0, -1],
  PageUp: [-10, 0],
  PageDown: [10, 0],
  Home: [-Infinity, 0],
  End: [Infinity, 0],
};

function moveFocus(cell, step) {
  const cells = every("[data-tile]");
  const [least, most] = [cells[0], cells.at(-1)].map((corner) => coordinates(corner.dataset.tile));
  const [col, row] = coordinates(cell.dataset.tile).map((at, axis) => Math.max(least[axis], Math.min(most[axis], at + step[axis])));
  const target = cellAt(`(${col}, ${row})`);
  makeTabStop(target);
  target.focus();
}

// A label that does not fit its buffer is hidden whole. The key and the list still name it.
function hideCrampedLabels() {
  const labels = every(".blocks b");
  const cramped = labels.map((label) => label.scrollWidth > label.clientWidth);
  labels.forEach((label, at) => label.classList.toggle("cramped", cramped[at]));
}

const typedTile = (text) => `(${(text.match(/\d+/g) ?? []).map(Number).join(", ")})`;

function showAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const index = Number(given.get("stage")) - 1;
  return showStage(DATA.stages[index] ? index : 0, typedTile(given.get("tile") ?? ""));
}

function listen() {
  const on = (type, selector, act) =>
    document.addEventListener(type, (event) => {
      const target = event.target.closest?.(selector);
      if (target) act(target, event);
    });
  on("click", "[data-tile]", chooseTile);
  on("keydown", "[data-tile]", (cell, event) => {
    if (event.key === " " || event.key === "Enter") chooseTile(cell);
    else if (Object.hasOwn(GRID_STEPS, event.key) && !event.altKey) moveFocus(cell, GRID_STEPS[event.key]);
    else return;
    event.preventDefault();
  });
  on("click", "[data-address]", (block) => chooseBuffer(block.closest(".map"), block));
  on("click", ".buffers button", (button) => {
    const map = button.closest(".map");
    chooseBuffer(map, every("[data-address]", map)[button.closest("tr").rowIndex - 1]);
  });
  on("click", ".stages button", async (button) => {
    await showStage(button.closest("tr").rowIndex - 1);
    await showStageCode();
    (one("#code") ?? one("#array")).scrollIntoView();
  });
  on("click", "#tile a[href='#code']", showTileCode);
  on("click", "a[href^='#']", (link, event) => {
    event.preventDefault(); // The address holds the choice, and not the section.
    one(link.hash).scrollIntoView();
  });
  on("pointerover", ".links tr", (row) => {
    for (const link of every("[data-link]")) link.classList.toggle("pointed", row.cells[0].textContent.endsWith(link.dataset.link));
  });
  on("input", "#go input", (input) => input.setCustomValidity(""));
  on("submit", "#go", (form, event) => {
    event.preventDefault();
    const input = one("input", form);
    const cell = cellAt(typedTile(input.value));
    if (cell) {
      chooseTile(cell);
      cell.focus();
      return;
    }
    const cells = every("[data-tile]");
    input.setCustomValidity(`Give a column and a row, from ${cells[0].dataset.tile} to ${cells.at(-1).dataset.tile}.`);
    input.reportValidity();
  });
  stagePicker?.addEventListener("change", () => showStage(stagePicker.selectedIndex));
  one("#units").addEventListener("toggle", showUnits);
  addEventListener("hashchange", showAddress);
  addEventListener("resize", hideCrampedLabels);
}

if (DATA.stages.length) {
  showAddress().then(listen);
}
