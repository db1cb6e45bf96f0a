// What is drawn over the picture. It is sized in screen pixels, so that it is legible at any picture size.

import {cornersOf} from "./editor.js";
import {classColour, element} from "./panel.js";

const MOST_CAPTIONS = 60;  // in a crowd they would hide the picture
const TAG_HEIGHT = 18;

function svg(name, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

// A caption that starts at (x, y), given as CSS lengths, or as near as it fits into the picture.
function tag(text, x, y) {
  const node = Object.assign(document.createElement("span"), {className: "tag", dir: "auto", textContent: text});
  node.style.top = `clamp(0px, ${y}, 100% - ${TAG_HEIGHT}px)`;
  node.style.left = x;
  return node;
}

function keepInside(layer) {
  const tags = [...layer.querySelectorAll(".tag")];
  const excess = tags.map(node => node.offsetLeft + node.offsetWidth - layer.clientWidth);
  tags.forEach((node, index) => {
    if (excess[index] > 0) Object.assign(node.style, {left: "auto", right: "0"});
  });
}

export function drawBoxes({detections, weak, size: [width, height], anchor, counts}) {
  const percent = (value, side) => `${100 * value / side}%`;
  const all = [...detections, ...weak], layer = element("boxes"), captions = [];
  const boxes = all.map(({label, confidence, tracker_id: id, xyxy: [x0, y0, x1, y1]}, row) => {
    const box = document.createElement("div"), [left, top] = [percent(x0, width), percent(y0, height)];
    box.className = `box${row >= detections.length ? " weak" : id < 0 ? " tentative" : ""}`;
    Object.assign(box.style, {left, top, width: percent(x1 - x0, width), height: percent(y1 - y0, height)});
    const caption = tag(`${label}${id > 0 ? ` #${id}` : ""} ${confidence.toFixed(2)}`, left, `${top} - ${TAG_HEIGHT}px`);
    for (const node of [box, caption]) node.style.setProperty("--colour", classColour(label, counts));
    caption.style.zIndex = all.length - row;  // the best on top
    if (all.length <= MOST_CAPTIONS) captions.push(caption);
    return box;
  });
  layer.className = anchor;
  layer.replaceChildren(...boxes, ...captions);
  keepInside(layer);
}

// It stands on the middle of a line, and points to the side that is forward.
function arrow([[x0, y0], [x1, y1]]) {
  const degrees = Math.atan2(y1 - y0, x1 - x0) * 180 / Math.PI - 90;
  const transform = `translate(${(x0 + x1) / 2} ${(y0 + y1) / 2}) rotate(${degrees})`;
  return svg("path", {class: "arrow", d: "M0 -2.5H16V-9L31 0L16 9V2.5H0Z", transform});
}

function outline(kind, pixels, isClosed) {
  const parts = ["shadow", "outline"].map(name => svg(isClosed ? "polygon" : "polyline", {class: name, points: pixels}));
  return kind === "line" && pixels.length === 2 ? [...parts, arrow(pixels)] : parts;
}

function handles({kind}, pixels, index) {
  const handle = (role, radius, reach) => ([cx, cy], number) => [
    svg("circle", {class: role, cx, cy, r: radius}),
    svg("circle", {class: "grip", cx, cy, r: reach, "data-shape": index, [`data-${role}`]: number}),
  ];
  const middles = kind === "line" ? [] : pixels.map(([x, y], number) => {
    const [nextX, nextY] = pixels[(number + 1) % pixels.length];
    return [(x + nextX) / 2, (y + nextY) / 2];
  });
  return [...middles.flatMap(handle("middle", 4, 10)), ...pixels.flatMap(handle("corner", 7, 20))];
}

export function drawShapes({shapes, selected, draft, pointer, stage, isAllowed}) {
  const inPixels = points => points.map(([x, y]) => [x * stage.clientWidth, y * stage.clientHeight]);
  const areas = [], lines = [], top = [], names = [];
  shapes.forEach((shape, index) => {
    const {kind, name} = shape, pixels = inPixels(cornersOf(shape)), isLine = kind === "line";
    const grip = svg(isLine ? "polyline" : "polygon", {class: "grip", points: pixels, "data-shape": index});
    const group = svg("g", {class: kind + (index === selected ? " selected" : "")}, ...outline(kind, pixels, !isLine), grip);
    (isLine ? lines : areas).splice(index === selected ? Infinity : 0, 0, group);
    if (index === selected && isAllowed) top.push(svg("g", {class: kind}, ...handles(shape, pixels, index)));
    const [x, y] = pixels.reduce((best, point) => point[1] + point[0] / 4 < best[1] + best[0] / 4 ? point : best);
    names.push(tag(name, `${x + 8}px`, `${y + 6}px`));
    names.at(-1).classList.add(kind);
  });
  if (draft?.points.length) {
    const pixels = inPixels(draft.points), path = inPixels([...draft.points, ...pointer ? [pointer] : []]);
    const dots = pixels.map(([cx, cy]) => svg("circle", {class: "corner", cx, cy, r: 5}));
    top.push(svg("g", {class: draft.kind}, ...outline(draft.kind, path, draft.kind !== "line"), ...dots));
  }
  element("drawing").replaceChildren(...areas, ...lines, ...top);
  element("tags").replaceChildren(...names);
  keepInside(element("tags"));
}
