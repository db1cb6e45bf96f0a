// The buttons and the counts. Names are users' text, so they only ever go into textContent and value.

export const element = id => document.getElementById(id);

function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;  // or a screen reader would repeat it
}

export const show = (id, text) => setText(element(id), text);

export const classColour = (label, counts) =>
  `hsl(${120 + 137.5 * Object.keys(counts.present).indexOf(label)} 85% 68%)`;

const own = (object, key) => Object.hasOwn(object, key) ? object[key] : undefined;

export function showPresent(counts) {
  const chips = Object.entries(counts.present).filter(([, number]) => number).map(([label, number]) => {
    const chip = Object.assign(document.createElement("span"), {textContent: `${label}: ${number}`, dir: "auto"});
    chip.style.setProperty("--colour", classColour(label, counts));
    return chip;
  });
  element("present").replaceChildren(...chips);
}

function hint({draft, selected, shapes, isAllowed}) {
  if (!isAllowed) return "";
  if (draft?.kind === "line") return "Drag across the picture, or tap both ends. The arrow points forward.";
  if (draft) return "Drag a rectangle, or tap each corner and then the first again.";
  if (selected >= 0) return "Drag it, or one of its dots. A moved line or zone counts from zero; Undo brings its totals back.";
  return shapes.length ? "Tap a shape to move it. Changes take effect at once, and are kept."
    : "A line counts crossings, a zone counts what is inside, and a mask hides what lies under it.";
}

export function showTools(editor) {
  document.body.classList.toggle("editable", editor.isAllowed);
  document.body.classList.toggle("drawing", Boolean(editor.draft));
  element("tools").hidden = !editor.isAllowed;
  for (const button of element("tools").querySelectorAll("[data-kind]")) {
    button.setAttribute("aria-pressed", button.dataset.kind === editor.draft?.kind);
    button.onclick = () => editor.start(button.dataset.kind);
  }
  Object.assign(element("done"), {hidden: !editor.canFinish, onclick: () => editor.finish()});
  Object.assign(element("undo"), {hidden: editor.canFinish, disabled: !editor.history.length, onclick: () => editor.undo()});
  show("hint", hint(editor));
  show("message", editor.message);
}

// Returns the rows of a shape's table: headings, all classes together, then each class that was counted.
function rowsOf({kind, name}, counts) {
  if (kind === "mask" || !counts) return [];
  const cells = (totals, inside) => kind === "zone" ? [inside, own(totals.zones, name) ?? 0]
    : ["forward", "backward"].map(way => own(totals.lines, name)?.[way] ?? 0);
  const classes = Object.entries(counts.by_class).map(([label, totals]) => [label, ...cells(totals, "")]);
  return [
    kind === "zone" ? ["", "inside", "entered"] : ["", "forward", "backward"],
    ["all", ...cells(counts, own(counts.occupancy, name) ?? 0)],
    ...classes.length > 1 ? classes.filter(([, first, second]) => first || second) : [],
  ];
}

function fillTable(table, rows) {
  if (table.dataset.rows === JSON.stringify(rows)) return;
  table.dataset.rows = JSON.stringify(rows);
  table.replaceChildren(...rows.map((cells, row) => {
    const line = document.createElement("tr");
    cells.forEach((text, column) => line.appendChild(document.createElement(row && column ? "td" : "th")).append(text));
    return line;
  }));
}

// Cards are reused, so that a name that is being typed, or a button that is being pressed, stays where it is.
export function showCards(editor, counts) {
  const list = element("shapes");
  while (list.children.length > editor.shapes.length) list.lastElementChild.remove();
  while (list.children.length < editor.shapes.length) list.append(element("card").content.firstElementChild.cloneNode(true));
  editor.shapes.forEach((shape, index) => {
    const card = list.children[index], part = name => card.querySelector(`.${name}`), name = part("name");
    card.className = shape.kind + (index === editor.selected ? " selected" : "");
    card.onclick = event => event.target.matches("button") || editor.select(index);
    setText(part("kind"), shape.kind);
    if (name !== document.activeElement) name.value = shape.name;
    name.disabled = !editor.isAllowed;
    name.onchange = () => editor.change(index, {name: name.value.trim()});
    name.onkeydown = event => {
      if (event.key === "Enter" && !event.isComposing) name.blur();
    };
    part("flip").hidden = shape.kind !== "line";
    part("flip").onclick = () => editor.change(index, {points: [...shape.points].reverse()});
    part("delete").onclick = () => editor.remove(index);
    fillTable(part("numbers"), rowsOf(shape, counts));
  });
}
