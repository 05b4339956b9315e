// The form: what it offers for a model, and the options that it stands for.
import { byId, element } from "./dom.js";

const MAIN_CHOICES = ["normalize", "simplify", "explicit-broadcast"];
let pins = [];

const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? element("code", {}, part) : part));
const isDynamic = (dim) => typeof dim !== "number";

export function showSettings(description, targets, passes) {
  const { format, nodes, broadcasts } = description;
  byId("facts").textContent = `${format}, ${nodes.toLocaleString("en")} nodes. Implicit broadcasts: ${broadcasts.implicit}.`;
  showInputs(description.inputs);
  const offered = passes.filter((pass) => pass.formats?.includes(format) ?? true);
  byId("groups").replaceChildren(...MAIN_CHOICES.map((name) => passChoice(offered.find((pass) => pass.name === name))));
  byId("passes").replaceChildren(...offered.filter((pass) => !MAIN_CHOICES.includes(pass.name)).map(passChoice));
  showTargets(targets.filter((target) => target.formats.includes(format)));
  byId("facts").hidden = byId("settings").hidden = false;
}

function showInputs(inputs) {
  pins = inputs.map((input) => ({ input, fields: (input.shape ?? []).map((dim, axis) => isDynamic(dim) && sizeField(input, dim, axis)) }));
  byId("inputs").replaceChildren(...pins.flatMap(({ input, fields }) => [
    element("p", {}, element("code", {}, input.name), element("span", { className: "quiet" }, ` ${input.dtype ?? ""}`)),
    element("div", { className: "dims" }, ...(input.shape?.length
      ? input.shape.flatMap((dim, axis) => ["×", fields[axis] || element("span", {}, String(dim))]).slice(1)
      : [input.shape ? "scalar" : "unknown rank"])),
  ]));
  byId("pin-help").hidden = !pins.some(({ fields }) => fields.some(Boolean));
}

function sizeField(input, dim, axis) {
  const label = `${input.name}, ${dim ?? `dimension ${axis}`}`;
  const field = element("input", { type: "number", min: 1, placeholder: dim ?? "?", title: label, ariaLabel: label });
  field.oninput = () => {
    // Dimensions of one name are equal, in whichever input they stand.
    for (const other of pins) {
      other.fields.forEach((twin, at) => {
        if (twin && dim !== null && other.input.shape[at] === dim) twin.value = field.value;
      });
    }
  };
  return field;
}

function passChoice({ name, description }) {
  return element("label", { className: "choice" },
    element("input", { type: "checkbox", name: "pass", value: name }),
    element("span", {}, name, element("span", { className: "quiet" }, ...withCode(description))));
}

function showTargets(targets) {
  const select = byId("target");
  select.replaceChildren(new Option("None", ""), ...targets.map(({ name }) => new Option(name)));
  select.onchange = () => {
    const target = targets.find(({ name }) => name === select.value);
    const proof = target?.confirmed_by ? `Confirmed by ${target.confirmed_by}.` : "A partial profile, from documents.";
    byId("target-help").textContent = target ? `${target.description}. ${proof}` : "A target brings the passes that its device needs.";
    document.querySelector("[name=pass][value=normalize]").checked = !target;
    byId("compiler").hidden = !target?.chip;
  };
  select.onchange();
}

export function chosenOptions() {
  const shapes = [], dims = [];
  for (const { input, fields } of pins) {
    const filled = fields.flatMap((field, axis) => (field && field.value ? [axis] : []));
    if (filled.length && filled.length === fields.filter(Boolean).length) {
      shapes.push([input.name, input.shape.map((dim, axis) => (fields[axis] ? Number(fields[axis].value) : dim))]);
    } else if (filled.some((axis) => input.shape[axis] === null)) {
      throw new Error(`The dynamic sizes of ${input.name} have no names, so pin all of them or none.`);
    } else {
      dims.push(...filled.map((axis) => [input.shape[axis], Number(fields[axis].value)]));
    }
  }
  const target = byId("target").value || null;
  const passes = [...document.querySelectorAll("[name=pass]:checked")].map((box) => box.value);
  return {
    target,
    passes: target && !passes.length ? null : passes,
    input_shapes: Object.fromEntries(shapes),
    dims: Object.fromEntries(dims),
    compiler: byId("compiler").hidden ? "auto" : byId("compiler").value,
    accuracy: byId("accuracy").value,
    verify: { enabled: byId("verify").checked },
  };
}
