// Render the editor's state. User text reaches the DOM only through `textContent` and `value`.

const MAX_SHADE_PIXELS = 1920; // On the longer side. Phones limit the size of a canvas.
const STAGE_PADDING_PIXELS = 16;
const HANDLE_RADIUS_PIXELS = matchMedia("(pointer: coarse)").matches ? 20 : 11;
const POLYGON_HINT = "Drag a rectangle, or click each corner.";
const TOOL_HINTS = {
  select: "Choose a tool to draw, or click a shape to edit it.",
  watch: `Detect only inside. ${POLYGON_HINT}`,
  ignore: `Detect nothing inside. ${POLYGON_HINT}`,
  zone: `Count entries and time spent inside. ${POLYGON_HINT}`,
  line: "Count what crosses a line. Drag it, or click its two ends.",
  ruler: "Drag along something whose real length you know.",
};

const getElement = (id) => document.getElementById(id);
const data = JSON.parse(getElement("data").textContent);
const [stage, frame, background] = ["stage", "frame", "background"].map(getElement);

async function loadImage(image, url) {
  await new Promise((resolve) => Object.assign(image, { onload: resolve, src: url }));
  return image;
}

const maskImages = new Map();
for (const [path, url] of Object.entries(data.maskUrls)) {
  maskImages.set(path, await loadImage(new Image(), url));
}
await loadImage(background, background.src);
const frameSize = [background.naturalWidth, background.naturalHeight];
stage.style.setProperty("--aspect-ratio", frameSize[0] / frameSize[1]);

let displayScale = 1; // CSS pixels for each input pixel.

// Integer coordinates are the centres of input pixels.
const toDisplayPoint = (point) => point.map((value) => (value + 0.5) * displayScale);
const clamp = (value, min, max) => Math.min(Math.max(value, min), max);
const getMidpoint = ([x1, y1], [x2, y2]) => [(x1 + x2) / 2, (y1 + y2) / 2];

/** The input pixel nearest to a position in the viewport. */
function toInputPoint([x, y]) {
  const { left, top } = frame.getBoundingClientRect();
  const toIndex = (offset, axis) => clamp(Math.floor(offset / displayScale), 0, frameSize[axis] - 1);
  return [x - left, y - top].map(toIndex);
}

function resizeFrame(zoom) {
  const available = [stage.clientWidth, stage.clientHeight].map((x) => x - 2 * STAGE_PADDING_PIXELS);
  displayScale = zoom * Math.min(available[0] / frameSize[0], available[1] / frameSize[1]);
  frame.style.width = `${frameSize[0] * displayScale}px`;
  frame.style.height = `${frameSize[1] * displayScale}px`;
}

/** Darken what `watch` and `ignore` exclude. */
function renderShade(shapes) {
  const canvas = getElement("shade");
  const context = canvas.getContext("2d");
  const scale = Math.min(MAX_SHADE_PIXELS / Math.max(...frameSize), 1);
  [canvas.width, canvas.height] = frameSize.map((size) => Math.floor(size * scale));
  context.scale(scale, scale);
  if (shapes.some((shape) => shape.kind === "watch")) context.fillRect(0, 0, ...frameSize);
  for (const [kind, operation] of [["watch", "destination-out"], ["ignore", "source-over"]]) {
    context.globalCompositeOperation = operation;
    for (const { path, points } of shapes.filter((shape) => shape.kind === kind)) {
      if (path) context.drawImage(maskImages.get(path), 0, 0);
      context.beginPath();
      for (const [x, y] of points) context.lineTo(x + 0.5, y + 0.5);
      context.closePath();
      context.fill("evenodd");
      context.stroke();
    }
  }
}

function isFrameExcluded() {
  const canvas = getElement("shade");
  const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
  for (let index = 3; index < pixels.length; index += 4) if (pixels[index] < 128) return false;
  return true;
}

function appendSvg(parent, tag, attributes) {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}

/** Text at a point, but shifted to stay inside the frame. */
function appendLabel(group, text, [x, y], isLeftAligned = false) {
  const label = appendSvg(group, "text", { y: clamp(y, 10, frame.clientHeight - 10) });
  label.textContent = text.length > 30 ? `${text.slice(0, 29)}…` : text;
  const margin = label.getComputedTextLength() / 2 + 4;
  label.setAttribute("x", clamp(isLeftAligned ? x + margin : x, margin, frame.clientWidth - margin));
}

function appendDirections(group, points) {
  const { names, normal } = getDirections(points);
  const [x, y] = toDisplayPoint(getMidpoint(...points));
  names.forEach((name, index) => {
    const [dx, dy] = normal.map((value) => (index ? value : -value));
    const transform = `matrix(${dx} ${dy} ${-dy} ${dx} ${x} ${y})`;
    appendSvg(group, "path", { class: "arrow", d: "M0 0H22M16 -5L22 0L16 5", transform });
    appendLabel(group, name, [x + 48 * dx, y + 34 * dy]);
  });
}

function appendShape(overlay, shape, index, classes) {
  const group = appendSvg(overlay, "g", { class: `${shape.kind} ${classes}`, "data-shape": index });
  const points = shape.points.map(toDisplayPoint);
  appendSvg(group, "polygon", { class: "outline", points });
  appendSvg(group, "polygon", { class: "target", points });
  if (shape.kind === "line") appendDirections(group, shape.points);
  if (isSegment(shape.kind)) {
    const [x, y] = points[0];
    appendLabel(group, shape.kind === "ruler" ? "scale" : shape.name, [x, y + (y > points[1][1] ? 18 : -18)]);
  } else {
    const [x, y] = points.reduce((a, b) => (b[0] + b[1] < a[0] + a[1] ? b : a)); // The top left.
    appendLabel(group, shape.name, [x + 8, y + 14], true);
  }
}

function appendHandles(overlay, shape, index, activeVertex) {
  const group = appendSvg(overlay, "g", { class: shape.kind, "data-shape": index });
  const points = shape.points.map(toDisplayPoint);
  const appendHandle = ([cx, cy], classes, radius, dataset) => {
    appendSvg(group, "circle", { class: classes, cx, cy, r: radius });
    appendSvg(group, "circle", { class: "target", cx, cy, r: HANDLE_RADIUS_PIXELS, ...dataset });
  };
  points.forEach((point, vertex) => {
    const next = points[(vertex + 1) % points.length];
    const hasMidpoint = index !== null && !isSegment(shape.kind);
    if (hasMidpoint && getDistance(point, next) > 4 * HANDLE_RADIUS_PIXELS) {
      appendHandle(getMidpoint(point, next), "midpoint", 4, { "data-edge": vertex });
    }
  });
  points.forEach((point, vertex) => {
    appendHandle(point, vertex === activeVertex ? "vertex active" : "vertex", 6, { "data-vertex": vertex });
  });
}

function renderOverlay({ settings, selection, tool, draft, preview }) {
  const overlay = getElement("overlay");
  overlay.replaceChildren();
  // Smaller shapes lie above larger ones, and segments above polygons, so that each can be selected.
  const getExtent = ({ kind, points }) => (isSegment(kind) ? 0 : getDistance(...getBounds(points)));
  const entries = [...settings.shapes.entries()].filter(([, shape]) => shape.points.length);
  for (const [index, shape] of entries.sort(([, a], [, b]) => getExtent(b) - getExtent(a))) {
    const validity = getShapeError(shape, settings, frameSize) && "invalid";
    appendShape(overlay, shape, index, `${validity} ${index === selection?.index ? "selected" : ""}`);
  }
  if (selection) appendHandles(overlay, settings.shapes[selection.index], selection.index, selection.vertex);
  if (draft.length + preview.length > 1) {
    appendShape(overlay, { kind: tool, name: "", points: [...draft, ...preview] }, null, "draft");
  }
  appendHandles(overlay, { kind: tool, points: draft }, null, 0);
}

function setValue(input, value) {
  if (input.value !== value) input.value = value; // An assignment would move the caret.
}

/** Rows are updated in place, so that they keep the keyboard focus. */
function renderShapeList({ settings, selection }) {
  const list = getElement("shapes");
  const { shapes } = settings;
  while (list.children.length > shapes.length) list.lastElementChild.remove();
  while (list.children.length < shapes.length) list.append(getElement("shape-row").content.cloneNode(true));
  shapes.forEach((shape, index) => {
    const row = list.children[index];
    const [kindButton, input, deleteButton, note, error] = row.querySelectorAll("button, input, p");
    row.dataset.shape = index;
    row.className = `${shape.kind} ${index === selection?.index ? "selected" : ""}`;
    row.hidden = shape.kind === "ruler";
    kindButton.textContent = KIND_LABELS[shape.kind];
    setValue(input, shape.path?.split(/[\\/]/).at(-1) ?? shape.name);
    input.readOnly = Boolean(shape.path);
    input.placeholder = shape.kind === "line" || shape.kind === "zone" ? "Name" : "Name (optional)";
    deleteButton.ariaLabel = `Delete ${shape.kind} ${input.value}`;
    note.textContent = shape.path ? "Mask image" : "";
    if (shape.kind === "line") note.textContent = `Counts ${getDirections(shape.points).names.join(" and ")}`;
    error.textContent = row.hidden ? "" : getShapeError(shape, settings, frameSize);
  });
  getElement("no-shapes").hidden = shapes.some((shape) => shape.kind !== "ruler");
}

function renderScale(settings) {
  const ruler = findRuler(settings);
  const pixelSize = getPixelSize(settings);
  const error = getScaleError(settings, frameSize);
  const sentences = [];
  if (ruler) sentences.push(`Measured ${getDistance(...ruler.points).toFixed(1)} pixels.`);
  if (pixelSize && !error) sentences.push(`1 pixel = ${pixelSize} ${settings.unit}`);
  getElement("scale").textContent = sentences.join("\n") || "Distances are in pixels. Use Measure for real units.";
  getElement("scale-error").textContent = error;
  getElement("scale-fields").hidden = !ruler;
  getElement("delete-scale").hidden = !sentences.length;
  for (const id of ["length", "unit"]) setValue(getElement(id), settings[id]);
}

function getHint({ settings, selection, tool, draft }) {
  if (draft.length && isSegment(tool)) return "Click the other end.";
  if (draft.length) return `Click the next corner${draft.length < 3 ? "" : ", or the first one to finish"}.`;
  if (!selection) return TOOL_HINTS[tool];
  const { kind, path, points } = settings.shapes[selection.index];
  if (path) return "A mask image cannot be edited here.";
  if (selection.vertex !== undefined) return `This point is at x ${points[selection.vertex].join(", y ")}.`;
  return `Drag the shape or its points.${isSegment(kind) ? "" : " Drag a small dot to add a corner."}`;
}

function canDeleteVertex({ settings, selection }) {
  return selection?.vertex !== undefined && settings.shapes[selection.index].points.length > 3;
}

function renderControls(state) {
  const { settings, selection, tool, draft } = state;
  for (const button of document.querySelectorAll("[data-tool]")) {
    button.setAttribute("aria-pressed", button.dataset.tool === tool);
  }
  stage.classList.toggle("drawing", tool !== "select");
  const hint = getHint(state);
  if (getElement("hint").textContent !== hint) getElement("hint").textContent = hint;
  getElement("finish").hidden = draft.length < 3;
  getElement("cancel").hidden = tool === "select";
  getElement("delete").hidden = !selection;
  getElement("delete").textContent = canDeleteVertex(state) ? "Delete point" : "Delete shape";
  getElement("preview").textContent = formatSettings(settings, data.otherSettings);
}
