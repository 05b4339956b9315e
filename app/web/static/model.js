// The chosen model. It is uploaded once, and the server keeps it for each job that follows.
import { getJson, jobUrl, jsonOf, request } from "./api.js";
import { byId, element, shortened } from "./dom.js";
import { appendModel, isWeights, joined, readable } from "./files.js";
import { showSettings } from "./settings.js";
import { act, hideResult, upload } from "./status.js";

let files = [];
let keptBy = null;

const withRole = (wanted) => files.filter(({ role }) => role === wanted);
export const isChosen = (modelId) => modelId !== null && modelId === keptBy;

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
  release();
  if (!withRole("model").length) return explainNoModel(signal);
  const [targets, passes] = await Promise.all([getJson("v1/targets", signal), getJson("v1/passes", signal)]);
  showSettings(await send(signal), targets, passes);
}

function release() {
  if (keptBy) request("DELETE", jobUrl(keptBy)).catch(() => {}); // It expires anyway.
  keptBy = null;
}

async function send(signal) {
  const body = new FormData();
  await Promise.all(files.map(({ file }) => readable(file)));
  appendModel(body, files, "model", "files");
  const answer = await upload("v1/inspect?keep=true", body, signal).catch(async (error) => {
    if (error.jobId) await request("DELETE", jobUrl(error.jobId));
    throw error;
  });
  keptBy = answer.getResponseHeader("Shapewright-Job-Id");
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
  const submit = () => submitTo(keptBy, action, options, signal, others);
  return submit().catch(async (error) => {
    if (error.status !== 404) throw error;
    await send(signal); // The server has let it expire.
    return submit();
  });
}

export async function submitTo(modelId, action, options, signal, others) {
  const body = new FormData();
  body.append("model_of", modelId);
  body.append("options", JSON.stringify(options));
  if (isChosen(modelId)) for (const { file } of withRole("sample")) body.append("samples", file);
  if (others) appendModel(body, others, "other", "other_files");
  const job = await jsonOf(await upload(`v1/jobs?action=${action}`, body, signal));
  sessionStorage.setItem(`model-of-${job.id}`, modelId);
  return job;
}

export const modelOf = (job) => sessionStorage.getItem(`model-of-${job.id}`);
