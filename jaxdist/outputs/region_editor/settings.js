// Validate the settings and write them as TOML.
//
// `settings` is {shapes, length, unit, pixelSize}. A shape is {kind, name, points}, with [x, y]
// points in input pixels; a mask image has a `path` and no points. The shape of kind "ruler" spans
// the real `length`. Without one, `pixelSize` is the value from the original file.

const KIND_LABELS = { watch: "Watch", ignore: "Ignore", line: "Line", zone: "Zone" };

const isSegment = (kind) => kind === "line" || kind === "ruler";
const getDistance = ([x1, y1], [x2, y2]) => Math.hypot(x2 - x1, y2 - y1);
const findRuler = (settings) => settings.shapes.find((shape) => shape.kind === "ruler");

function getBounds(points) {
  const getCorner = (select) => [0, 1].map((axis) => select(...points.map((point) => point[axis])));
  return [getCorner(Math.min), getCorner(Math.max)];
}

/** As `LineCounter`: the two direction names, and the unit normal that points along the second. */
function getDirections([[x1, y1], [x2, y2]]) {
  const length = Math.hypot(x2 - x1, y2 - y1) || 1;
  const normal = [(y2 - y1) / length, (x1 - x2) / length];
  const axis = Math.abs(normal[1]) >= Math.abs(normal[0]) ? 1 : 0;
  return {
    names: axis ? ["up", "down"] : ["left", "right"],
    normal: normal.map((value) => value * Math.sign(normal[axis])),
  };
}

function isCollinear(points) {
  const [x0, y0] = points[0];
  const [x1, y1] = points.find(([x, y]) => x !== x0 || y !== y0) ?? points[0];
  return points.every(([x, y]) => (x1 - x0) * (y - y0) === (y1 - y0) * (x - x0));
}

function getShapeError(shape, settings, frameSize) {
  const { kind, points } = shape;
  const name = shape.name.trim();
  const isDuplicate = (other) => other !== shape && other.kind === kind && other.name.trim() === name;
  if (shape.path) return "";
  if (!name && (kind === "line" || kind === "zone")) return `A ${kind} needs a name.`;
  if (name && settings.shapes.some(isDuplicate)) return "This name is used twice.";
  if (isSegment(kind)) {
    if (getDistance(...points) <= Math.SQRT2) return "The two points are too close together.";
  } else if (points.length < 3 || isCollinear(points) || points.flat().every((x) => Math.abs(x) <= 1)) {
    return "This polygon has no area.";
  }
  const [min, max] = getBounds(points);
  const isOutside = frameSize.some((size, axis) => max[axis] < 0 || min[axis] >= size);
  return isOutside ? "This shape lies outside the frame." : "";
}

function getPixelSize(settings) {
  const ruler = findRuler(settings);
  if (!ruler) return settings.pixelSize;
  return Number((settings.length / getDistance(...ruler.points)).toPrecision(6));
}

function getScaleError(settings, frameSize) {
  const ruler = findRuler(settings);
  if (!ruler) return "";
  const pixelSize = getPixelSize(settings);
  const isComplete = pixelSize >= 1e-30 && pixelSize < Infinity && settings.unit.trim();
  const fieldError = isComplete ? "" : "Enter a real length above 0, and its unit.";
  return getShapeError(ruler, settings, frameSize) || fieldError;
}

/** A JSON string is a TOML basic string, except for DEL and unpaired surrogates. */
function formatString(text) {
  return JSON.stringify(text.replace(/\p{Surrogate}/gu, "\ufffd")).replaceAll("\x7f", "\\u007f");
}

function formatShape({ name, points, path }) {
  const pairs = points.map((point) => point.map((value) => Number(value.toFixed(6))).join(","));
  return formatString(path ?? (name.trim() && `${name.trim()}=`) + pairs.join(" "));
}

function formatSettings(settings, otherSettings) {
  let text = otherSettings;
  const pixelSize = getPixelSize(settings);
  if (pixelSize) text += `pixel_size = ${pixelSize}\nunit = ${formatString(settings.unit.trim())}\n`;
  for (const kind of Object.keys(KIND_LABELS)) {
    const shapes = settings.shapes.filter((shape) => shape.kind === kind);
    const items = shapes.map((shape) => `    ${formatShape(shape)},\n`).join("");
    if (items) text += `${kind} = [\n${items}]\n`;
  }
  return text;
}
