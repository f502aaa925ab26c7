
const BOX = { widest: 190, narrowest: 96, height: 50 };
// From one layer of boxes to the next, and between the boxes of one layer.
const [GAP_ALONG, GAP_DOWN, GAP_ACROSS] = [56, 40, 12];
const LETTER_PX = 8;

function shape(tag, attributes, ...children) {
  const made = document.createElementNS(byId("graph").firstElementChild.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// Puts each step in the layer after its last feeder. An edge that skips a layer gets a place of its own
// there, so that it never runs behind a box.
function layersOf(steps) {
  const [layers, byName] = [[], new Map()];
  const place = (layer, from, step) => {
    const node = { layer, from, step };
    (layers[layer] ??= []).push(node);
    return node;
  };
  for (const step of steps) {
    const feeders = step.fed_by.map((name) => byName.get(name));
    const layer = Math.max(-1, ...feeders.map((feeder) => feeder.layer)) + 1;
    const reach = (node) => (node.layer === layer - 1 ? node : reach(place(node.layer + 1, [node], null)));
    byName.set(step.name, place(layer, feeders.map(reach), step));
  }
  for (const layer of layers) {
    const pull = (node) => sum(node.from, (feeder) => feeder.lane) / Math.max(1, node.from.length);
    const goesOn = (node) => Number(node.step?.kind !== "sink");
    layer.sort((a, b) => pull(a) - pull(b) || goesOn(b) - goesOn(a));
    layer.forEach((node, at) => (node.lane = Math.max(Math.floor(pull(node)), (layer[at - 1]?.lane ?? -1) + 1)));
  }
  return layers;
}

function box({ step, x, y }, width) {
  const [letters, room] = [[...step.name], Math.floor((width - 18) / LETTER_PX)];
  const name = letters.length > room ? `${letters.slice(0, room - 1).join("")}…` : step.name;
  const rate = `${amount(step.kind === "source" ? step.rateOut : step.rateIn)}/s`;
  return shape(
    "g",
    { class: `box ${step.kind}`, transform: `translate(${x} ${y})` },
    shape("title", {}, step.name),
    shape("rect", { width, height: BOX.height, rx: 8 }),
    shape("text", { class: "name", x: 11, y: 21 }, name),
    shape("text", { x: 11, y: 38 }, width < 140 ? rate : `${step.kind} · ${rate}`),
  );
}

// From left to right where that fits, and else from the top down.
function drawGraph(steps) {
  const [layers, room, svg] = [layersOf(steps), byId("graph").clientWidth, byId("graph").firstElementChild];
  const nodes = layers.flat();
  const lanes = Math.max(0, ...nodes.map((node) => node.lane)) + 1;
  const fit = (count, gap) => Math.min(BOX.widest, Math.floor((room - 2 + gap) / count) - gap);
  const isWide = fit(layers.length, GAP_ALONG) >= 140;
  const width = Math.max(BOX.narrowest, isWide ? fit(layers.length, GAP_ALONG) : fit(lanes, GAP_ACROSS));
  for (const node of nodes) {
    node.x = 1 + (isWide ? node.layer * (width + GAP_ALONG) : node.lane * (width + GAP_ACROSS));
    node.y = 1 + (isWide ? node.lane * (BOX.height + GAP_ACROSS) : node.layer * (BOX.height + GAP_DOWN));
  }
  const entry = ({ x, y }) => (isWide ? [x, y + BOX.height / 2] : [x + width / 2, y]);
  const exit = ({ x, y }) => (isWide ? [x + width, y + BOX.height / 2] : [x + width / 2, y + BOX.height]);
  const edge = (from, to) => {
    const [[x1, y1], [x2, y2]] = [exit(from), entry(to)];
    const bend = isWide ? `${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2 - 6} ${y2}` : `${x1} ${y1 + 24} ${x2} ${y2 - 32}`;
    const head = isWide ? "m-6 -4 l6 4 l-6 4" : "m-4 -6 l4 6 l4 -6";
    return shape("path", { class: "edge", d: `M${x1} ${y1} C${bend} ${x2} ${y2} ${to.step ? head : `L${exit(to).join(" ")}`}` });
  };
  svg.setAttribute("width", Math.max(0, ...nodes.map((node) => node.x + width + 1)));
  svg.setAttribute("height", Math.max(0, ...nodes.map((node) => node.y + BOX.height + 1)));
  const edges = nodes.flatMap((node) => node.from.map((from) => edge(from, node)));
  svg.replaceChildren(...edges, ...nodes.filter((node) => node.step).map((node) => box(node, width)));
}
