// The shapes, and what a mouse or a finger does to them. Points are [x, y] fractions of the picture.

import {putShapes, Refusal} from "./connection.js";

const DRAG_PIXELS = 6;  // less is a tap
const NEAR_PIXELS = 14;
const SNAP_PIXELS = 6;  // to the picture's edge
const KINDS = ["zone", "line", "mask"];  // the loop's order

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const rounded = point => point.map(value => Math.round(value * 1e4) / 1e4);
const rectangle = ([x0, y0], [x1, y1]) => [[x0, y0], [x1, y0], [x1, y1], [x0, y1]];

export const cornersOf = ({kind, points}) => kind !== "line" && points.length === 2 ? rectangle(...points) : points;

export class Editor {
  shapes = [];  // replaced, never changed
  selected = -1;
  draft = null;  // a shape that is being drawn
  pointer = null;  // where its next point would go
  history = [];
  message = "";
  isAllowed = false;
  edits = 0;  // rises whenever a status that is under way may be out of date
  #saved = {shapes: [], version: null};
  #isSaving = false;
  #drag = null;

  constructor(stage, onChange) {
    this.stage = stage;
    this.onChange = onChange;
    const listen = (type, handler) => stage.addEventListener(type, event => {
      if (!this.isAllowed || !event.isPrimary) return;
      handler.call(this, event);
      if (type !== "pointermove" || this.#drag || this.draft) onChange();
    });
    listen("pointerdown", this.#press);
    listen("pointermove", this.#move);
    listen("pointerup", this.#release);
    listen("pointercancel", this.#abandon);
    addEventListener("keydown", event => this.#key(event));
  }

  allow(isAllowed) {
    if (isAllowed === this.isAllowed) return;
    [this.isAllowed, this.draft] = [isAllowed, null];
    this.onChange();
  }

  receive(status, editsWhenAsked) {
    this.allow(status.may_edit);
    if (this.#isSaving || this.#drag || editsWhenAsked !== this.edits || status.version === this.#saved.version) return;
    this.#saved = status;
    [this.shapes, this.history, this.selected] = [status.shapes, [], -1];
    this.onChange();
  }

  start(kind) {
    this.draft = this.draft?.kind === kind ? null : {kind, points: []};
    [this.selected, this.pointer, this.message] = [-1, null, ""];
    this.onChange();
  }

  get canFinish() {
    return this.draft?.points.length >= (this.draft?.kind === "line" ? 2 : 3);
  }

  finish() {
    const {kind, points} = this.draft;
    let number = 1;
    while (this.shapes.some(shape => shape.name === kind + number)) number++;
    const shape = {kind, name: kind + number, points};
    const shapes = [...this.shapes, shape].sort((a, b) => KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind));
    [this.draft, this.selected] = [null, shapes.indexOf(shape)];
    this.#commit(shapes);
  }

  select(index) {
    this.selected = index;
    this.onChange();
  }

  change(index, members) {
    this.#commit(this.#changed(index, members));
  }

  remove(index) {
    this.selected = -1;
    this.#commit(this.shapes.filter((_, other) => other !== index));
  }

  undo() {
    [this.shapes, this.selected] = [this.history.pop(), -1];
    this.#save();
  }

  #changed(index, members) {
    return this.shapes.map((shape, other) => other === index ? {...shape, ...members} : shape);
  }

  #commit(shapes, before = this.shapes) {
    this.history.push(before);
    this.shapes = shapes;
    this.#save();
  }

  async #save() {
    this.message = "";
    this.onChange();
    if (this.#isSaving) return;
    this.#isSaving = true;
    try {
      for (let sent; sent !== (this.#drag?.before ?? this.shapes);) {
        sent = this.#drag?.before ?? this.shapes;
        const {version, unsaved} = await putShapes(sent, this.#saved.version);
        this.#saved = {shapes: sent, version};
        if (unsaved) this.message = `This is in effect, but will not outlast a restart: ${unsaved}`;
      }
    } catch (error) {
      this.message = `Not changed: ${error instanceof Refusal ? error.message : "the loop does not answer."}`;
      [this.shapes, this.selected, this.#drag] = [this.#saved.shapes, -1, null];
      if (this.history.at(-1) === this.shapes) this.history.pop();
    }
    this.#isSaving = false;
    this.edits++;
    this.onChange();
  }

  #pointOf(event) {
    const {left, top, width, height} = this.stage.getBoundingClientRect();
    const fraction = (pixels, side) => pixels < SNAP_PIXELS ? 0 : pixels > side - SNAP_PIXELS ? 1 : pixels / side;
    return rounded([fraction(event.clientX - left, width), fraction(event.clientY - top, height)]);
  }

  #pixelsBetween([x0, y0], [x1, y1]) {
    return Math.hypot((x1 - x0) * this.stage.clientWidth, (y1 - y0) * this.stage.clientHeight);
  }

  #press(event) {
    if (event.button) return;
    const {shape = -1, corner, middle} = event.target.dataset;
    document.activeElement.blur();  // which saves a name that is being typed
    this.stage.setPointerCapture(event.pointerId);
    if (!this.draft) this.selected = Number(shape);
    this.#drag = {from: this.#pointOf(event), before: this.shapes, corner, middle, hasMoved: false};
  }

  #move(event) {
    const point = this.pointer = this.#pointOf(event), drag = this.#drag;
    if (!drag || !(drag.hasMoved ||= this.#pixelsBetween(drag.from, point) > DRAG_PIXELS)) return;
    if (this.draft) {
      drag.isWhole ??= !this.draft.points.length;  // a first stroke makes a whole line or rectangle
      if (drag.isWhole) this.draft.points = cornersOf({kind: this.draft.kind, points: [drag.from, point]});
      if (drag.isWhole) this.pointer = null;
    } else if (this.selected >= 0) {
      this.shapes = this.#changed(this.selected, {points: dragged(drag.before[this.selected], drag, point)});
    }
  }

  #release(event) {
    const drag = this.#drag;
    this.#drag = null;
    if (!drag) return;
    if (drag.isWhole && this.draft) this.finish();
    else if (this.draft) this.#addPoint(this.#pointOf(event));
    else if (this.shapes !== drag.before) this.#commit(this.shapes, drag.before);
  }

  #abandon() {
    if (this.#drag?.isWhole && this.draft) this.draft.points = [];
    [this.shapes, this.#drag] = [this.#drag?.before ?? this.shapes, null];
  }

  #addPoint(point) {
    const {kind, points} = this.draft;
    const isRepeat = [points[0], points.at(-1)].some(old => old && this.#pixelsBetween(old, point) < NEAR_PIXELS);
    if (!isRepeat) points.push(point);
    if (this.canFinish && (isRepeat || kind === "line")) this.finish();
  }

  #key({key, target}) {
    if (!this.isAllowed || this.#drag || target.matches("input")) return;
    if (key === "Escape") this.draft ? this.start(this.draft.kind) : this.select(-1);
    else if (key === "Enter" && this.canFinish) this.finish();
    else if (["Delete", "Backspace"].includes(key) && this.selected >= 0) this.remove(this.selected);
  }
}

// Returns a shape's points while a corner, the middle of a side or the whole of it is dragged to `point`.
function dragged(shape, {from, corner, middle}, point) {
  const points = [...cornersOf(shape)];
  if (corner) points[corner] = point;
  if (middle) points.splice(Number(middle) + 1, 0, point);
  if (corner || middle) return points;
  const [dx, dy] = [0, 1].map(axis => {
    const values = points.map(each => each[axis]);
    return clamp(point[axis] - from[axis], -Math.min(...values), 1 - Math.max(...values));
  });
  return shape.points.map(([x, y]) => rounded([x + dx, y + dy]));
}
