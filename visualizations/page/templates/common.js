// What is chosen. The address keeps it, so that a reload or a shared link shows the same.
const chosen = { stage: 0, tile: null };

const one = (selector, root = document) => root.querySelector(selector);
const every = (selector, root = document) => [...root.querySelectorAll(selector)];
const stageData = () => DATA.stages[chosen.stage];
const whole = (number) => number.toLocaleString("en-US");
const percentage = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`);
const coordinates = (tile) => tile.match(/\d+/g).map(Number);

// Children that are strings become text, so no name is ever read as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const unpacked = new Map();

function unpack(packed) {
  if (!unpacked.has(packed)) {
    const bytes = Uint8Array.from(atob(packed), (char) => char.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    unpacked.set(packed, new Response(stream).json());
  }
  return unpacked.get(packed);
}

function colourKey(reasons) {
  return Object.entries(stageData().colours)
    .filter(([reason]) => reasons.has(reason))
    .map(([reason, colour]) => element("span", {}, element("i", { style: `background:${colour}` }), reason));
}

function unitsOf(tile) {
  const units = stageData().units.filter((unit) => unit.tile === tile);
  return units.sort((a, b) => (b.kind === "core") - (a.kind === "core"));
}
