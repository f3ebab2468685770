// The code of a stage, or those of its operations that mention a tile or a buffer.

const LINES_AT_ONCE = 2000;

async function stageCode() {
  const listing = DATA.listings[stageData().listing];
  return { lines: await unpack(listing.lines), firstLine: listing.firstLine };
}

// The lines of the device's operation that holds a line. In the host's sequence, of the step.
function enclosing(lines, index) {
  const depth = (at) => lines[at].search(/\S/);
  const opening = (level) => {
    let at = index;
    while (at > 0 && (depth(at) > level || /^\s*(\^|\}|$)/.test(lines[at]))) at--;
    return at;
  };
  const level = depth(index) > 4 && lines[opening(4)].includes("runtime_sequence") ? 6 : 4;
  const first = opening(level);
  let last = first;
  if (lines[first].endsWith("{")) {
    do last++;
    while (last < lines.length - 1 && !(depth(last) === level && /^\s*\}.*(?<!\{)$/.test(lines[last])));
  }
  return Array.from({ length: last - first + 1 }, (_, offset) => first + offset);
}

function mentions(lines, value) {
  const word = new RegExp(`${value.replace(/[$.]/g, "\\$&")}(?![\\w$.-])`);
  return lines.flatMap((line, index) => (line.includes(value) && word.test(line) ? [index] : []));
}

function definedBy(lines, ...parts) {
  return lines.find((line) => parts.every((part) => line.includes(part)))?.match(/%[\w$.-]+/)[0];
}

function tileExcerpt(lines, tile) {
  const value = definedBy(lines, `aie.tile${tile}`);
  const ops = value ? mentions(lines, value).map((index) => enclosing(lines, index)) : [];
  const rank = ([first]) => [/aie\.core\(/, /aie\.(mem|memtile_dma|shim_dma)\(|aiex\./, /./].findIndex((kind) => kind.test(lines[first]));
  return { shown: [...new Set(ops.sort((a, b) => rank(a) - rank(b)).flat())], marked: [] };
}

function bufferExcerpt(lines, tile, address) {
  const owner = definedBy(lines, `aie.tile${tile}`);
  const value = definedBy(lines, `aie.buffer(${owner})`, `address = ${address} :`);
  if (!value) return tileExcerpt(lines, tile); // The stack is declared by its core.
  const marked = mentions(lines, value);
  return { shown: [...new Set(marked.flatMap((index) => enclosing(lines, index)))], marked };
}

function list(place, code, excerpt, count = LINES_AT_ONCE) {
  const shown = excerpt.shown.slice(0, count);
  const marked = new Set(excerpt.marked);
  const numbers = element("pre", { ariaHidden: "true" }, shown.map((index) => code.firstLine + index).join("\n"));
  const text = element("pre", {});
  shown.forEach((index, row) => {
    const line = code.lines[index];
    text.append(row ? "\n" : "", marked.has(index) ? element("mark", {}, line) : line);
  });
  text.normalize();
  const scrolled = count > LINES_AT_ONCE ? one(".code", place).scrollTop : 0;
  place.replaceChildren(element("div", { className: "code", tabIndex: 0 }, numbers, text));
  place.hidden = !shown.length;
  if (scrolled) one(".code", place).scrollTop = scrolled;
  const left = excerpt.shown.length - shown.length;
  const onclick = () => list(place, code, excerpt, count * 4);
  if (left) place.append(element("button", { onclick }, `Show more of the ${whole(left)} lines left`));
}

const latestRequests = new Map();

// Lists an excerpt and gives its length, unless another was asked for while the code was unpacked.
async function listLatest(place, select) {
  if (!one("#code")) return null;
  latestRequests.set(place, select);
  const code = await stageCode();
  if (latestRequests.get(place) !== select) return null;
  const excerpt = select(code.lines);
  list(place, code, excerpt);
  return excerpt.shown.length;
}

async function showCode(subject, select) {
  const count = await listLatest(one("#code .listing"), select);
  if (count !== null) one("#code-title").textContent = `${subject}: ${whole(count)} lines of MLIR-AIE, numbered as in program.mlir.`;
}

const showPanelCode = () => listLatest(one("#tile .listing"), (lines) => tileExcerpt(lines, chosen.tile));
const showTileCode = () => showCode(`Tile ${chosen.tile}`, (lines) => tileExcerpt(lines, chosen.tile));
const showStageCode = () => showCode("The whole stage", (lines) => ({ shown: [...lines.keys()], marked: [] }));
one("#whole-stage")?.addEventListener("click", showStageCode);
