// The timeline: a lane for each core and DMA channel. Only what is in view is drawn.

const LANE = 20;
const AXIS = 24;
const REACH = 3; // The pointer finds a span across a gap of so many pixels.
const WAITS_AT_ONCE = 100;

const lanesView = one("#lanes-view");
const canvas = lanesView && one("canvas", lanesView);
const view = { stage: null, start: 0, cycles: 1, lanes: [], spans: new Map(), picked: null, gutter: 0 };

const nameOf = (id) => stageData().units.find((unit) => unit.id === id).name;
const isWait = (span) => span.reason !== "busy" && span.reason !== "idle";
const plotWidth = () => Math.max(1, canvas.clientWidth - view.gutter - 8);
const xOf = (cycle) => view.gutter + ((cycle - view.start) / view.cycles) * plotWidth();
const cycleAt = (x) => view.start + ((x - view.gutter) / plotWidth()) * view.cycles;

async function showLanes() {
  if (!lanesView) return;
  const stage = stageData();
  const rows = await unpack(stage.spans);
  if (stage !== stageData()) return;
  if (view.stage !== stage) {
    const spans = (unit) => (rows[unit.id] ?? []).map(([start, cycles, name, reason, endedBy]) => ({ unit, start, cycles, name, reason, endedBy }));
    view.spans = new Map(stage.units.map((unit) => [unit, spans(unit)]));
    const traced = stage.cutAt === null ? stage.cycles : Math.min(stage.cycles, Math.ceil(1.2 * (stage.cutAt - stage.start)));
    Object.assign(view, { stage, start: stage.start, cycles: Math.max(1, traced) });
  }
  view.lanes = chosenLanes(one("#lanes").value);
  view.picked = null;
  lanesView.firstChild.style.height = `${AXIS + LANE * view.lanes.length + 4}px`;
  lanesView.scrollTop = 0;
  const reasons = view.lanes.flatMap((unit) => view.spans.get(unit).map((span) => span.reason));
  one("#lanes-key").replaceChildren(...colourKey(new Set(reasons)));
  one("#span").textContent = stage.cutAt === null ? "" : `This stage is traced until cycle ${whole(stage.cutAt)}.`;
  listWaits(WAITS_AT_ONCE);
  drawLanes();
}

function chosenLanes(kind) {
  const units = stageData().units;
  if (kind === "cores") return units.filter((unit) => unit.kind === "core");
  if (kind === "dram") return units.filter((unit) => unit.tile?.endsWith(", 0)"));
  if (kind === "all") return [...new Set(units.map((unit) => unit.tile))].flatMap(unitsOf);
  // A set is walked as it grows, so the units that are nearest in cause come first.
  const related = new Set(unitsOf(chosen.tile));
  const byId = new Map(units.map((unit) => [unit.id, unit]));
  for (const unit of related) {
    for (const span of view.spans.get(unit)) {
      if (span.endedBy !== null) related.add(byId.get(span.endedBy));
    }
  }
  return [...related];
}

// The index of a lane's first span that ends after a cycle.
function firstAfter(spans, cycle) {
  let [low, high] = [0, spans.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (spans[middle].start + spans[middle].cycles > cycle) high = middle;
    else low = middle + 1;
  }
  return low;
}

function drawLanes() {
  const [width, height] = [lanesView.clientWidth, lanesView.clientHeight];
  canvas.style.height = `${height}px`;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  const theme = (name) => getComputedStyle(lanesView).getPropertyValue(name);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  view.gutter = 16 + Math.max(40, ...view.lanes.map((unit) => pen.measureText(unit.name).width));
  const first = Math.floor(lanesView.scrollTop / LANE);
  view.lanes.slice(first, first + height / LANE + 1).forEach((unit, row) => {
    const top = AXIS + (first + row) * LANE - lanesView.scrollTop;
    pen.fillStyle = theme(unit.tile === chosen.tile ? "--ink" : "--muted");
    pen.fillText(unit.name, 8, top + LANE / 2);
    drawLane(pen, view.spans.get(unit), top, theme("--ink"));
  });
  pen.fillStyle = theme("--paper");
  pen.fillRect(0, 0, width, AXIS - 2);
  pen.fillStyle = theme("--muted");
  drawAxis(pen, width, height);
}

function drawLane(pen, spans, top, ink) {
  const end = view.start + view.cycles;
  for (let at = firstAfter(spans, view.start); at < spans.length && spans[at].start < end; at++) {
    const span = spans[at];
    const left = xOf(Math.max(span.start, view.start));
    const width = xOf(Math.min(span.start + span.cycles, end)) - left;
    pen.fillStyle = stageData().colours[span.reason];
    pen.fillRect(left, top + 2, width > 6 ? width - 1 : width, LANE - 4);
    if (span === view.picked) {
      Object.assign(pen, { strokeStyle: ink, lineWidth: 2 });
      pen.strokeRect(left, top + 1, width, LANE - 2);
    }
    if (width > 40 && pen.measureText(span.name).width < width - 8) {
      pen.fillStyle = span.reason === "idle" ? ink : "black";
      pen.fillText(span.name, left + 4, top + LANE / 2);
    }
  }
}

function drawAxis(pen, width, height) {
  const least = Math.max(1, (90 * view.cycles) / plotWidth());
  const power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].map((digit) => digit * power).find((each) => each >= least);
  pen.fillText("cycle", 8, AXIS / 2);
  for (let cycle = Math.ceil(view.start / step) * step; cycle <= view.start + view.cycles; cycle += step) {
    pen.fillRect(xOf(cycle), 6, 1, AXIS - 8);
    if (xOf(cycle) + 4 + pen.measureText(whole(cycle)).width < width) pen.fillText(whole(cycle), xOf(cycle) + 4, AXIS / 2);
  }
  const cutAt = stageData().cutAt;
  if (cutAt !== null && cutAt < view.start + view.cycles) {
    const left = Math.max(view.gutter, xOf(cutAt));
    pen.fillRect(left, AXIS, 1, height);
    pen.fillText("not traced from here", left + 6, AXIS + LANE / 2);
  }
}

function moveView(start, cycles) {
  const stage = stageData();
  view.cycles = Math.max(1, Math.min(stage.cycles, Math.max(16, cycles)));
  view.start = Math.max(stage.start, Math.min(start, stage.start + stage.cycles - view.cycles));
  drawLanes();
}

function zoom(factor, around = view.start + view.cycles / 2) {
  moveView(around - (around - view.start) / factor, view.cycles / factor);
}

function describe(span) {
  const what = span.reason === "busy" ? `works on ${span.name}` : isWait(span) ? `waits: ${span.name}` : "is idle";
  const length = `${whole(span.cycles)} cycles (${(span.cycles / DATA.clockMhz).toPrecision(3)} us)`;
  const ending = span.endedBy === null ? "" : `, ended by ${nameOf(span.endedBy)}`;
  return `${span.unit.name} ${what}, from cycle ${whole(span.start)} for ${length}${ending}.`;
}

function pick(span) {
  view.picked = span;
  one("#span").textContent = span ? describe(span) : "";
  drawLanes();
}

function reveal(span) {
  if (!view.lanes.includes(span.unit)) view.lanes = chosenLanes((one("#lanes").value = "related"));
  const cycles = Math.max(3 * span.cycles, Math.min(view.cycles, 20 * span.cycles));
  moveView(span.start + (span.cycles - cycles) / 2, cycles);
  pick(span);
}

function stepToWait(direction) {
  const from = view.picked;
  const waits = (view.spans.get(from?.unit ?? view.lanes[0]) ?? []).filter(isWait);
  const next = direction > 0 ? waits.find((wait) => !from || wait.start > from.start) : waits.findLast((wait) => !from || wait.start < from.start);
  if (next) reveal(next);
}

// A core's own waits come before its channels', which mostly wait because they are ahead of it.
function listWaits(count) {
  const waits = unitsOf(chosen.tile).flatMap((unit) => view.spans.get(unit).filter(isWait));
  waits.sort((a, b) => (b.unit.kind === "core") - (a.unit.kind === "core") || b.cycles - a.cycles);
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell, at) => element(tag, { className: at === 2 || at === 3 ? "number" : "" }, cell)));
  const button = (text, onclick) => element("button", { className: "link", onclick }, text);
  const rows = waits.slice(0, count).map((wait) => {
    const show = () => {
      reveal(wait);
      lanesView.scrollIntoView({ block: "nearest" });
    };
    const endedBy = wait.endedBy === null ? "" : nameOf(wait.endedBy);
    return row("td", [button(wait.unit.name, show), wait.name, whole(wait.start), whole(wait.cycles), endedBy]);
  });
  if (waits.length > count) rows.push(row("td", [button("Show more", () => listWaits(count * 4))]));
  one("#waits-title").textContent = `The ${whole(waits.length)} traced waits of tile ${chosen.tile}, the core's first and the longest first`;
  one("#waits").replaceChildren(row("th", ["Unit", "Reason", "Start", "Cycles", "Ended by"]), ...rows);
}

function spanAt(event) {
  const unit = view.lanes[Math.floor((event.offsetY + lanesView.scrollTop - AXIS) / LANE)];
  if (!unit || event.offsetX < view.gutter || event.offsetY < AXIS) return null;
  const [spans, cycle] = [view.spans.get(unit), cycleAt(event.offsetX)];
  const span = spans[firstAfter(spans, cycle)];
  return span?.start <= cycleAt(event.offsetX + REACH) ? span : null;
}

const LANE_KEYS = {
  "+": () => zoom(2),
  "=": () => zoom(2),
  "-": () => zoom(0.5),
  0: () => moveView(0, Infinity),
  n: () => stepToWait(1),
  p: () => stepToWait(-1),
  ArrowLeft: () => moveView(view.start - view.cycles / 5, view.cycles),
  ArrowRight: () => moveView(view.start + view.cycles / 5, view.cycles),
};

function listenToLanes() {
  let drag = null;
  canvas.addEventListener("pointerdown", (event) => {
    drag = { x: event.clientX, start: view.start };
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (drag) return moveView(drag.start + ((drag.x - event.clientX) / plotWidth()) * view.cycles, view.cycles);
    const span = spanAt(event);
    canvas.title = span ? describe(span) : "";
  });
  canvas.addEventListener("pointerup", (event) => drag && Math.abs(event.clientX - drag.x) < 3 && pick(spanAt(event)));
  canvas.addEventListener("lostpointercapture", () => (drag = null));
  canvas.addEventListener("dblclick", (event) => zoom(2, cycleAt(event.offsetX)));
  canvas.addEventListener("wheel", (event) => {
    if (event.ctrlKey || event.metaKey) zoom(2 ** (-event.deltaY / 200), cycleAt(event.offsetX));
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) moveView(cycleAt(view.gutter + event.deltaX), view.cycles);
    else return;
    event.preventDefault();
  });
  lanesView.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(LANE_KEYS, event.key)) return;
    event.preventDefault();
    LANE_KEYS[event.key]();
  });
  for (const button of every("[data-key]")) button.addEventListener("click", LANE_KEYS[button.dataset.key]);
  one("#lanes").addEventListener("change", showLanes);
  lanesView.addEventListener("scroll", drawLanes);
  addEventListener("resize", drawLanes);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawLanes);
}

if (lanesView) listenToLanes();
