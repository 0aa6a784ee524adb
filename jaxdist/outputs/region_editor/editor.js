// The editor's state, its undo history, and the handlers for pointer and keyboard input.

const DRAG_THRESHOLD_PIXELS = 6;
const MAX_ZOOM = 16;
const ARROW_OFFSETS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const state = {
  settings: { shapes: data.shapes, length: "", unit: data.unit, pixelSize: data.pixelSize },
  tool: "select", // Or the kind of shape to draw.
  selection: null, // {index, vertex}. Without `vertex`, the whole shape.
  draft: [], // The points placed so far.
  preview: [], // The points that follow the pointer.
  zoom: 1,
};
const snapshots = [JSON.stringify(state.settings)];
let snapshotIndex = 0;
let savedSnapshot = snapshots[0];
let gesture = null; // {start, onDrag, onRelease, isDrag}, while the primary pointer is down.

const getSelectedShape = () => state.settings.shapes[state.selection.index];
const getPosition = (event) => [event.clientX, event.clientY];
const getRectangle = ([x1, y1], [x2, y2]) => [[x1, y1], [x2, y1], [x2, y2], [x1, y2]];
const getDraggedPoints = (start, end) => (isSegment(state.tool) ? [start, end] : getRectangle(start, end));

function render() {
  resizeFrame(state.zoom);
  renderShade(state.settings.shapes);
  renderOverlay(state);
  renderShapeList(state);
  renderScale(state.settings);
  renderControls(state);
  getElement("undo").disabled = !state.draft.length && JSON.stringify(state.settings) === snapshots[0] && !snapshotIndex;
  getElement("redo").disabled = snapshotIndex === snapshots.length - 1;
  getElement("zoom-out").disabled = state.zoom === 1;
  getElement("zoom-in").disabled = state.zoom === MAX_ZOOM;
}

/** End an edit: if the settings changed, they become one step of the undo history. */
function commitEdit() {
  const snapshot = JSON.stringify(state.settings);
  if (snapshot !== snapshots[snapshotIndex]) snapshots.splice(++snapshotIndex, Infinity, snapshot);
  render();
  getElement("coverage-error").textContent = isFrameExcluded() ? "The whole frame is ignored." : "";
  if (!listErrors().length) getElement("download-error").textContent = "";
}

function stepHistory(step) {
  commitEdit();
  if (step < 0 && state.draft.length) {
    state.draft.pop();
  } else {
    snapshotIndex = clamp(snapshotIndex + step, 0, snapshots.length - 1);
    Object.assign(state, { settings: JSON.parse(snapshots[snapshotIndex]), selection: null });
  }
  commitEdit();
}

function selectTool(tool) {
  Object.assign(state, { tool, selection: null, draft: [], preview: [] });
  commitEdit();
}

function addShape(points) {
  const { settings, tool: kind } = state;
  let number = 1;
  while (settings.shapes.some((shape) => shape.name.trim() === `${kind}${number}`)) number++;
  if (kind === "ruler") settings.shapes = settings.shapes.filter((shape) => shape.kind !== kind);
  const index = settings.shapes.push({ kind, name: kind === "ruler" ? "" : `${kind}${number}`, points }) - 1;
  Object.assign(state, { tool: "select", selection: { index }, draft: [], preview: [] });
  commitEdit();
  if (kind === "ruler") getElement("length").focus();
}

function addDraftPoint(position) {
  const { draft, tool } = state;
  const point = toInputPoint(position);
  const isWithin = (other, radius) => other && getDistance(point, other) * displayScale <= radius;
  const isRepeated = isWithin(draft.at(-1), DRAG_THRESHOLD_PIXELS); // As in a double click.
  if (draft.length >= 3 && (isRepeated || isWithin(draft[0], HANDLE_RADIUS_PIXELS))) return addShape(draft);
  if (!isRepeated) draft.push(point);
  if (isSegment(tool) && draft.length === 2) addShape(draft);
}

function finishDraft() {
  if (state.draft.length >= 3) addShape(state.draft);
  else if (!state.draft.length) {
    const getPoint = (fraction) => frameSize.map((size) => Math.round(size * fraction));
    addShape(getDraggedPoints(getPoint(1 / 3), getPoint(2 / 3)));
  }
}

function deleteShape(index) {
  state.settings.shapes.splice(index, 1);
  selectTool("select");
}

function deleteSelection() {
  if (!canDeleteVertex(state)) return deleteShape(state.selection.index);
  getSelectedShape().points.splice(state.selection.vertex, 1);
  delete state.selection.vertex;
  commitEdit();
}

/** Set the selected points to `points` plus `offset`, which is limited to keep them in the frame. */
function moveSelection(points, offset) {
  const isMoved = (_, index) => (state.selection.vertex ?? index) === index;
  const [min, max] = getBounds(points.filter(isMoved));
  const [dx, dy] = offset.map((value, axis) =>
    clamp(value, Math.min(-min[axis], 0), Math.max(frameSize[axis] - 1 - max[axis], 0)),
  );
  getSelectedShape().points = points.map(([x, y], index) => (isMoved(null, index) ? [x + dx, y + dy] : [x, y]));
}

function setZoom(zoom) {
  const { scrollLeft, scrollTop, clientWidth, clientHeight, scrollWidth, scrollHeight } = stage;
  const centre = [(scrollLeft + clientWidth / 2) / scrollWidth, (scrollTop + clientHeight / 2) / scrollHeight];
  state.zoom = zoom;
  render();
  stage.scrollTo(centre[0] * stage.scrollWidth - clientWidth / 2, centre[1] * stage.scrollHeight - clientHeight / 2);
}

function listErrors() {
  const elements = document.querySelectorAll(".error:not(#download-error)");
  return [...new Set([...elements].map((element) => element.textContent).filter(Boolean))];
}

function downloadSettings() {
  commitEdit();
  const errors = state.draft.length ? ["Finish or cancel the shape that you are drawing."] : listErrors();
  const message = getElement("download-error");
  message.textContent = errors.length ? `Not downloaded. ${errors.join(" ")}` : "";
  if (errors.length) return message.scrollIntoView({ block: "nearest" });
  const blob = new Blob([formatSettings(state.settings, data.otherSettings)], { type: "application/toml" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: data.settingsName }).click();
  savedSnapshot = snapshots[snapshotIndex];
}

// Pointer gestures

function startDrawing(start) {
  const getPoints = (position) =>
    state.draft.length ? [toInputPoint(position)] : getDraggedPoints(toInputPoint(start), toInputPoint(position));
  return {
    onDrag: (position) => (state.preview = getPoints(position)),
    onRelease(position, isDrag) {
      state.preview = [];
      // A finger that slips while it places the first corner draws no rectangle.
      const isShape = isDrag && !state.draft.length && getDistance(start, position) > HANDLE_RADIUS_PIXELS;
      if (isShape) addShape(getPoints(position));
      else addDraftPoint(position);
    },
  };
}

function startMoving(start, target) {
  const { vertex, edge } = target.dataset;
  state.selection = { index: Number(target.parentNode.dataset.shape), vertex: vertex && Number(vertex) };
  const points = [...getSelectedShape().points];
  const insertedVertex = edge && Number(edge) + 1;
  if (insertedVertex) {
    const midpoint = getMidpoint(points[edge], points[insertedVertex % points.length]);
    points.splice(insertedVertex, 0, midpoint.map(Math.round));
  }
  return {
    onDrag(position) {
      state.selection.vertex ??= insertedVertex;
      moveSelection(points, position.map((value, axis) => Math.round((value - start[axis]) / displayScale)));
    },
  };
}

function startPanning(start) {
  const { scrollLeft, scrollTop } = stage;
  state.selection = null;
  return { onDrag: ([x, y]) => stage.scrollTo(scrollLeft + start[0] - x, scrollTop + start[1] - y) };
}

function cancelGesture() {
  if (!gesture) return;
  gesture = null;
  state.settings = JSON.parse(snapshots[snapshotIndex]);
  Object.assign(state, { selection: null, preview: [] });
  render();
}

stage.onpointerdown = (event) => {
  if (!event.isPrimary || event.button) return;
  const { target } = event;
  const start = getPosition(event);
  const startSelecting = target.matches(".target") ? startMoving : startPanning;
  gesture = { start, ...(state.tool === "select" ? startSelecting : startDrawing)(start, target) };
  stage.setPointerCapture(event.pointerId);
  stage.focus({ preventScroll: true });
};
// Despite `touch-action`, Chromium treats a fast drag as a fling, and drops the tap that follows it.
stage.addEventListener("touchstart", (event) => event.preventDefault(), { passive: false });
stage.onpointermove = (event) => {
  const position = getPosition(event);
  if (!event.isPrimary) return;
  if (gesture) gesture.isDrag ||= getDistance(gesture.start, position) > DRAG_THRESHOLD_PIXELS;
  if (gesture?.isDrag) gesture.onDrag(position);
  else if (state.draft.length) state.preview = [toInputPoint(position)];
  else return;
  render();
};
stage.onpointerup = (event) => {
  if (!event.isPrimary || !gesture) return;
  gesture.onRelease?.(getPosition(event), gesture.isDrag);
  gesture = null;
  commitEdit();
};
stage.onpointercancel = cancelGesture;

// Keyboard and controls

/** The function that a key runs in the current state, if any. */
function findKeyAction({ key, target, shiftKey, ctrlKey, metaKey }) {
  const { selection, tool, draft } = state;
  if (gesture) return key === "Escape" && cancelGesture;
  if (target.matches("input")) return key === "Enter" && (() => stage.focus({ preventScroll: true }));
  if (ctrlKey || metaKey) {
    const step = { z: shiftKey ? 1 : -1, y: 1 }[key.toLowerCase()];
    return step && (() => stepHistory(step));
  }
  if (key === "Escape") return () => selectTool("select");
  if (key === "Enter") return target === stage && tool !== "select" && finishDraft;
  if (key === "Delete" || key === "Backspace") {
    return draft.length ? () => stepHistory(-1) : selection && deleteSelection;
  }
  const points = selection && getSelectedShape().points;
  if (!points?.length) return null;
  if (key in ARROW_OFFSETS) {
    return () => moveSelection(points, ARROW_OFFSETS[key].map((value) => value * (shiftKey ? 10 : 1)));
  }
  const nextVertex = (selection.vertex ?? -1) + 1;
  const selectNextVertex = () => (selection.vertex = nextVertex < points.length ? nextVertex : undefined);
  return key === " " && target === stage && selectNextVertex;
}

document.onkeydown = (event) => {
  const action = findKeyAction(event);
  if (!action) return;
  event.preventDefault();
  action();
  commitEdit();
};

for (const button of document.querySelectorAll("[data-tool]")) {
  button.onclick = () => {
    selectTool(button.dataset.tool);
    stage.focus({ preventScroll: true });
  };
}

const getRowIndex = (event) => Number(event.target.closest("li").dataset.shape);
getElement("shapes").addEventListener("focusin", (event) => {
  if (state.tool !== "select") return;
  state.selection = { index: getRowIndex(event) };
  render();
});
getElement("shapes").onclick = (event) => {
  if (event.target.matches(".icon")) deleteShape(getRowIndex(event));
  if (event.target.matches(".kind")) {
    selectTool("select");
    state.selection = { index: getRowIndex(event) };
    stage.focus();
    render();
  }
};
document.oninput = (event) => {
  const { id, value } = event.target;
  if (id) state.settings[id] = value;
  else state.settings.shapes[getRowIndex(event)].name = value;
  render();
};
document.onchange = commitEdit;

const clickActions = {
  undo: () => stepHistory(-1),
  redo: () => stepHistory(1),
  download: downloadSettings,
  finish: finishDraft,
  cancel: () => selectTool("select"),
  delete: deleteSelection,
  "zoom-in": () => setZoom(state.zoom * 2),
  "zoom-out": () => setZoom(state.zoom / 2),
  "delete-scale"() {
    const shapes = state.settings.shapes.filter((shape) => shape.kind !== "ruler");
    state.settings = { shapes, length: "", unit: "", pixelSize: null };
    selectTool("select");
  },
};
for (const [id, action] of Object.entries(clickActions)) getElement(id).onclick = action;

window.onbeforeunload = (event) => {
  if (JSON.stringify(state.settings) !== savedSnapshot) event.preventDefault();
};
new ResizeObserver(render).observe(stage);
commitEdit();
