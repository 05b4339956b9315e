"use strict";
// Names come from strangers' models, so they only ever go into the page as text.
const { passes, layouts } = JSON.parse(document.getElementById("data").textContent);
const WIDTH = 152, HEIGHT = 40, MARGIN = 14, LONGEST_NAME = 20, OPEN_AT_FIRST = 3, COMMON_PATTERNS = 5;
const MARKS = { removed: "− ", added: "+ ", modified: "~ ", same: "" };

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// The end of a name tells more than its start, which many share.
const shortened = (name) => (name.length > LONGEST_NAME ? "…" + name.slice(1 - LONGEST_NAME) : name);

function drawNode([name, op, role], [x, y]) {
  const rx = ["Constant", "Input", "Output"].includes(op) ? HEIGHT / 2 : 6;
  return svg("g", { class: `node ${role}`, transform: `translate(${x} ${y})` },
    svg("title", {}, `${op} ${name} (${role})`),
    svg("rect", { x: -WIDTH / 2, y: -HEIGHT / 2, width: WIDTH, height: HEIGHT, rx }),
    svg("text", { class: "op", y: -2 }, MARKS[role] + shortened(op)),
    svg("text", { class: "name", y: 13 }, shortened(name)));
}

function drawEdge([source, target, shape, newShape], bends, places) {
  const [from, to] = [places[source], places[target]];
  const offset = Math.max(-WIDTH / 3, Math.min(WIDTH / 3, ((bends.at(-1) ?? from)[0] - to[0]) / 4));
  const end = [to[0] + offset, to[1] - HEIGHT / 2];
  const points = [[from[0], from[1] + HEIGHT / 2], ...bends, [end[0], end[1] - 6]];
  const curves = points.slice(1).map(([x, y], index) => {
    const [lastX, lastY] = points[index], middle = (lastY + y) / 2;
    return `C ${lastX} ${middle} ${x} ${middle} ${x} ${y}`;
  });
  const [x, y] = points[0];
  return {
    lines: [
      svg("path", { class: "edge", d: `M ${points[0].join(" ")} ${curves.join(" ")}` }),
      svg("path", { class: "arrow", d: `M ${end.join(" ")} l -4 -7 h 8 z` }),
    ],
    labels: [
      svg("text", { class: "shape", x, y: y + 15 }, shape),
      ...(newShape ? [svg("text", { class: "shape new", x, y: y + 29 }, `new_shape ${newShape}`)] : []),
    ],
  };
}

function drawSketch({ nodes, edges, omitted, layout }, side) {
  const caption = omitted ? `${side} (${omitted} more nodes are not drawn)` : side;
  const figure = html("figure", {}, html("figcaption", { class: "quiet" }, caption));
  if (!nodes.length) return fill(figure, {}, [html("p", {}, "Nothing is left here.")]);
  const { nodes: places, bends } = layouts[layout];
  const xs = [...places, ...bends.flat()].map(([x]) => x), ys = places.map(([, y]) => y);
  const left = Math.min(...xs) - WIDTH / 2 - MARGIN, top = Math.min(...ys) - HEIGHT / 2 - MARGIN;
  const width = Math.max(...xs) + WIDTH / 2 + MARGIN - left, height = Math.max(...ys) + HEIGHT / 2 + MARGIN - top;
  const drawn = edges.map((edge, index) => drawEdge(edge, bends[index], places));
  const label = `${caption}: ${nodes.map(([name, op, role]) => `${op} ${name} (${role})`).join(", ")}`;
  const picture = svg("svg", { viewBox: `${left} ${top} ${width} ${height}`, width, height, role: "img", "aria-label": label },
    ...drawn.flatMap((edge) => edge.lines),
    ...nodes.map((node, index) => drawNode(node, places[index])),
    ...drawn.flatMap((edge) => edge.labels));
  picture.style.minWidth = `${width * 0.7}px`; // Below that, it scrolls.
  return fill(figure, {}, [picture]);
}

function showChange(change) {
  const lists = ["removed", "added", "modified"].filter((role) => change[role].length).map((role) =>
    html("p", { class: "quiet" }, `${MARKS[role]}${role}: ${change[role].join(", ")}`));
  const sketches = (change.sketches ?? []).map((sketch, side) => drawSketch(sketch, ["Before", "After"][side]));
  const where = change.graph === "main" ? "" : ` in ${change.graph}`;
  return [
    html("p", {}, html("code", {}, change.node), `${where}: ${change.description}.`),
    html("div", { class: "pictures" }, ...sketches),
    ...lists,
  ];
}

function stepThrough(changes, view) {
  const choice = html("select", { "aria-label": "Change" });
  changes.forEach((change, index) => choice.add(new Option(`${index + 1}. ${change.node}`)));
  const buttons = [-1, 1].map((step) => {
    const button = html("button", { type: "button", "aria-label": step < 0 ? "Previous" : "Next" }, step < 0 ? "‹" : "›");
    button.onclick = () => {
      choice.selectedIndex = (choice.selectedIndex + step + changes.length) % changes.length;
      choice.onchange();
    };
    return button;
  });
  choice.onchange = () => view.replaceChildren(...showChange(changes[choice.selectedIndex]));
  return html("div", { class: "stepper" }, buttons[0], choice, buttons[1]);
}

// A pattern is filled when it is first opened, so thousands of changes cost nothing until then.
function showPattern(title, changes, isOpen) {
  const count = html("span", { class: "quiet" }, changes.length > 1 ? ` × ${changes.length}` : "");
  const details = html("details", { class: "pattern" }, html("summary", {}, title, count));
  details.ontoggle = () => {
    if (!details.open || details.children.length > 1) return;
    const view = html("div", {}, ...showChange(changes[0]));
    details.append(...(changes.length > 1 ? [stepThrough(changes, view)] : []), view);
  };
  details.open = isOpen;
  details.ontoggle();
  return details;
}

function showAll(query) {
  const matches = (change) =>
    [change.node, ...change.removed, ...change.added, ...change.modified].some((name) => name.toLowerCase().includes(query));
  const sections = [];
  let total = 0;
  for (const [name, patterns] of passes) {
    const found = patterns.map(([title, changes]) => [title, changes.filter(matches)]).filter(([, changes]) => changes.length);
    const count = found.reduce((sum, [, changes]) => sum + changes.length, 0);
    if (!count) continue;
    total += count;
    const heading = html("h3", {}, name, html("span", { class: "quiet" }, ` ${count}`));
    const isEarly = sections.length < OPEN_AT_FIRST;
    const shown = found.map(([title, changes], index) => showPattern(title, changes, isEarly && !index));
    const rare = shown.splice(COMMON_PATTERNS);
    if (rare.length) shown.push(html("details", {}, html("summary", {}, `Rarer patterns: ${rare.length}`), ...rare));
    sections.push(html("section", {}, heading, ...shown));
  }
  document.getElementById("changes").replaceChildren(...sections);
  document.getElementById("found").textContent = query ? `Changes that match: ${total}` : "";
  for (const item of document.querySelectorAll("#skipped li")) {
    item.hidden = ![...item.querySelectorAll("code")].some((name) => name.textContent.toLowerCase().includes(query));
  }
}

document.getElementById("search").oninput = (event) => showAll(event.target.value.trim().toLowerCase());
showAll("");
