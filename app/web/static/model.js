// The chosen model. It is uploaded once, to be inspected. Each job on it then keeps the model for the next one,
// so deleting those jobs leaves no copy on the server.
import { getJson, jsonOf, removeJob, removeJobOnLeaving } from "./api.js";
import { byId, element, shortened } from "./dom.js";
import { appendModel, isWeights, joined, readable } from "./files.js";
import { showSettings } from "./settings.js";
import { act, hideResult, upload } from "./status.js";

let files = [];
let keptBy = null;
// The job that inspected the model, until another job keeps the model.
let inspection = null;
const jobsOnChosen = new Set();

const withRole = (wanted) => files.filter(({ role }) => role === wanted);
export const isChosen = (job) => jobsOnChosen.has(job.id);

export async function choose(added, signal) {
  if (!added.length) return;
  const before = files;
  files = joined(files, added);
  // The settings stay unless the model is another one, or may now be whole.
  const isNew = added.some(({ role, path }) => role === "model" || before.some((old) => old.isUsed && old.path === path));
  await (isNew || !keptBy ? read(signal) : showFiles());
}

export function forget() {
  files = [];
}

function remove(item) {
  files = files.filter((other) => other !== item);
  if (item.role === "model" || item.isUsed) act(read);
  else showFiles();
}

function showFiles() {
  byId("chosen").replaceChildren(...files.map((item) => element("li", { className: "row" },
    element("span", { title: item.path }, `${shortened(item.path)} (${item.role})`),
    element("button", { type: "button", className: "plain", ariaLabel: `Remove ${item.path}`, onclick: () => remove(item) }, "×"))));
}

async function read(signal) {
  showFiles();
  byId("facts").hidden = byId("settings").hidden = true;
  hideResult();
  history.replaceState(null, "", location.pathname);
  keptBy = null;
  jobsOnChosen.clear();
  await dropInspection();
  if (!withRole("model").length) return explainNoModel(signal);
  const [targets, passes] = await Promise.all([getJson("v1/targets", signal), getJson("v1/passes", signal)]);
  showSettings(await send(signal), targets, passes);
}

async function dropInspection() {
  const id = inspection;
  inspection = null;
  if (id) await removeJob(id).catch(() => {}); // Then it shows in the list of jobs, and can be deleted there.
}

window.addEventListener("pagehide", () => inspection && removeJobOnLeaving(inspection));

async function send(signal) {
  const body = new FormData();
  await Promise.all(files.map(({ file }) => readable(file)));
  appendModel(body, files, "model", "files");
  const answer = await upload("v1/inspect?keep=true", body, signal).catch(async (error) => {
    if (error.jobId) await removeJob(error.jobId);
    throw error;
  });
  keptBy = inspection = answer.getResponseHeader("Shapewright-Job-Id");
  for (const item of withRole("companion")) item.isUsed = true;
  return jsonOf(answer);
}

// The server knows more kinds of file than the page does: it either reads this one, or says what it is.
async function explainNoModel(signal) {
  const [unknown] = withRole("companion").filter((item) => !isWeights(item));
  if (unknown) {
    unknown.role = "model";
    return read(signal);
  }
  byId("facts").textContent = "Now add the model that these belong to.";
  byId("facts").hidden = !files.length;
}

// Starts a job on the chosen model. `others` are the files of a second one, to compare it with.
export async function start(action, options, signal, others) {
  await Promise.all([...files, ...(others ?? [])].map(({ file }) => readable(file)));
  const submit = () => submitTo(keptBy, action, options, signal, withRole("sample"), others);
  const job = await submit().catch(async (error) => {
    if (error.status !== 404) throw error;
    await send(signal); // The job that kept it was deleted, or has expired.
    return submit();
  });
  keptBy = job.id;
  jobsOnChosen.add(job.id);
  await dropInspection();
  return job;
}

// Starts a job on the model that an earlier job has kept.
export async function submitTo(earlierId, action, options, signal, samples = [], others = null) {
  const body = new FormData();
  body.append("model_of", earlierId);
  body.append("options", JSON.stringify(options));
  for (const { file } of samples) body.append("samples", file);
  if (others) appendModel(body, others, "other", "other_files");
  return jsonOf(await upload(`v1/jobs?action=${action}&keep=true`, body, signal));
}
