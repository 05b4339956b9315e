// From chosen files to a finished job. The job's id is in the address, so a reload comes back to it.
import { getJson, hasKey, jobUrl, jsonOf, request, save } from "./api.js";
import { cliCommand, curlCommand } from "./commands.js";
import { byId, element } from "./dom.js";
import { chosenOptions, showSettings } from "./settings.js";

const MODEL_ENDINGS = [".onnx", ".tflite", ".xml", ".json"];
const STAGES = {
  queued: "Waiting for a worker", read: "Reading", infer: "Inferring shapes", compile: "Trying the target",
  passes: "Rewriting", write: "Writing", verify: "Verifying", assess: "Judging the result",
};
let chosen = null;
let current = new AbortController();

const jobInAddress = () => new URLSearchParams(location.hash.slice(1)).get("job");
const isSample = (file) => file.name.toLowerCase().endsWith(".npz");
const rankAsModel = (file) => MODEL_ENDINGS.findIndex((ending) => file.name.toLowerCase().endsWith(ending));

function showError(error) {
  if (error.name === "AbortError") return;
  byId("error").textContent = error.message;
  byId("error").hidden = false;
  byId("error").scrollIntoView({ block: "nearest" });
}

// Runs one thing at a time: what was going on before is dropped.
async function act(action) {
  current.abort();
  const mine = (current = new AbortController());
  byId("error").hidden = true;
  byId("cancel").onclick = () => mine.abort();
  await action(mine.signal).catch(showError);
  if (mine !== current) return;
  byId("working").hidden = true;
  byId("empty").hidden = !byId("result").hidden;
}

function showProgress(text, fraction) {
  byId("stage").textContent = text;
  if (fraction === undefined) byId("progress").removeAttribute("value");
  else byId("progress").value = fraction;
  byId("result").hidden = byId("empty").hidden = true;
  if (!byId("working").hidden) return;
  byId("working").hidden = false;
  byId("working").scrollIntoView({ block: "nearest" });
}

function upload(route, signal, options) {
  const body = new FormData();
  body.append("model", chosen.model);
  for (const file of chosen.others.filter((other) => options || !isSample(other))) {
    body.append(isSample(file) ? "samples" : "files", file);
  }
  if (options) body.append("options", JSON.stringify(options));
  showProgress("Uploading", 0);
  const onUpload = (sent) => (sent < 1 ? showProgress("Uploading", sent) : showProgress("Reading"));
  return request("POST", route, { body, signal, onUpload });
}

// A model and its companions may come in two drops, in either order. Only a second model starts afresh.
function sortOut(dropped) {
  const earlier = chosen ? [chosen.model, ...chosen.others] : [];
  const startsAfresh = [earlier, dropped].every((some) => some.some((file) => rankAsModel(file) >= 0));
  const files = [...dropped, ...earlier.filter((old) => !startsAfresh && dropped.every((file) => file.name !== old.name))];
  const models = files.filter((file) => rankAsModel(file) >= 0).sort((a, b) => rankAsModel(a) - rankAsModel(b));
  const model = models[0] ?? files.find((file) => !isSample(file)) ?? files[0];
  return { model, others: files.filter((file) => file !== model) };
}

async function choose(files, signal) {
  if (!files.length) return;
  chosen = sortOut(files);
  const role = (file) => (file === chosen.model ? "model" : isSample(file) ? "sample" : "companion");
  byId("chosen").replaceChildren(...[chosen.model, ...chosen.others].map((file) => element("li", {}, `${file.name} (${role(file)})`)));
  byId("facts").hidden = byId("settings").hidden = true;
  history.replaceState(null, "", location.pathname);
  const [targets, passes] = await Promise.all([getJson("v1/targets", signal), getJson("v1/passes", signal)]);
  const answer = await upload("v1/inspect", signal).catch(async (error) => {
    if (error.jobId) await request("DELETE", jobUrl(error.jobId));
    throw error;
  });
  showSettings(await jsonOf(answer), targets, passes);
  await request("DELETE", jobUrl(answer.getResponseHeader("Shapewright-Job-Id")));
}

async function submit(signal) {
  const job = await jsonOf(await upload("v1/jobs", signal, chosenOptions()));
  history.pushState(null, "", `#job=${job.id}`);
  await follow(job.id, signal);
}

async function cancel(id) {
  history.replaceState(null, "", location.pathname);
  await request("DELETE", jobUrl(id));
  await listJobs();
}

async function follow(id, signal) {
  byId("cancel").onclick = () => act(() => cancel(id));
  let job = await getJson(jobUrl(id), signal);
  await listJobs();
  while (!job.finished_at) {
    showProgress(STAGES[job.stage ?? job.state] ?? "Starting", job.progress);
    job = await getJson(`${jobUrl(id)}?wait=0.5`, signal);
  }
  byId("result").hidden = true;
  if (job.error) showError(new Error(job.error.detail));
  if (job.verdict) await showResult(job, signal);
  await listJobs();
}

async function showResult(job, signal) {
  const url = jobUrl(job.id), isBundle = job.files.length > 1;
  byId("report").srcdoc = await (await request("GET", `${url}/report.html`, { signal })).response.text();
  byId("result-title").textContent = `${job.model}: ${job.verdict}`;
  byId("cli").textContent = cliCommand(job);
  byId("curl").textContent = curlCommand(job, hasKey());
  byId("download").hidden = !job.files.length;
  byId("download").textContent = isBundle ? "Download model (zip)" : "Download model";
  byId("download").onclick = () => save(`${url}/${isBundle ? "bundle" : "model"}`, isBundle ? `${job.model}.zip` : job.model).catch(showError);
  byId("save-report").onclick = () => save(`${url}/report.html`, "report.html").catch(showError);
  byId("working").hidden = byId("empty").hidden = true;
  byId("result").hidden = false;
  byId("result-title").focus();
}

async function listJobs() {
  const jobs = (await getJson("v1/jobs?limit=40")).jobs.filter((job) => job.action === "optimize").slice(0, 10);
  byId("jobs").replaceChildren(...jobs.map((job) => {
    const when = new Date(job.created_at).toLocaleString([], { dateStyle: "short", timeStyle: "short" });
    const state = element("span", { className: "quiet" }, `${job.error ? job.state : (job.verdict ?? job.state)} · ${when}`);
    const link = { href: `#job=${job.id}`, ariaCurrent: job.id === jobInAddress() ? "true" : null };
    return element("li", {}, element("a", link, job.model, state));
  }));
  byId("recent").hidden = !jobs.length;
}

async function tryExample(signal) {
  const { response } = await request("GET", "static/standardize.onnx", { signal });
  chosen = null;
  await choose([new File([response], "standardize.onnx")], signal);
  await submit(signal);
}

function openAddress() {
  byId("result").hidden = true;
  act((signal) => (jobInAddress() ? follow(jobInAddress(), signal) : listJobs()));
}

byId("choose").onclick = () => byId("files").click();
byId("files").onchange = ({ target }) => {
  const files = [...target.files];
  target.value = ""; // So that the same file can be chosen again.
  act((signal) => choose(files, signal));
};
byId("example").onclick = () => act(tryExample);
byId("form").onsubmit = (event) => {
  event.preventDefault();
  act(submit);
};
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type !== "drop") return;
  const files = [...event.dataTransfer.files];
  if (files.length) act((signal) => choose(files, signal));
};
window.onhashchange = openAddress;
openAddress();
