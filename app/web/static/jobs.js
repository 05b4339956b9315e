// The list of jobs.
import { getJson, isAway, removeJob } from "./api.js";
import { byId, element, shortened } from "./dom.js";
import { showError } from "./status.js";

const PAGE = 10, REFRESH_MS = 2000;
let wanted = PAGE, timer = null, latest = 0;

export const jobInAddress = () => new URLSearchParams(location.hash.slice(1)).get("job");
export const targetOf = ({ options: { target } }) => target?.name ?? target;

// One more than is shown, to know whether there are older ones.
async function newest() {
  const jobs = [];
  for (let after = ""; after !== null && jobs.length <= wanted; ) {
    const page = await getJson(`v1/jobs?limit=${Math.min(2 * wanted, 1000)}&after=${after}`);
    jobs.push(...page.jobs.filter((job) => job.action !== "inspect" || job.keeps_model));
    after = page.next;
  }
  return jobs;
}

export async function listJobs() {
  clearTimeout(timer);
  const mine = ++latest;
  const jobs = await newest().catch((error) => {
    if (!isAway(error)) throw error;
  });
  if (mine !== latest) return;
  if (!jobs || jobs.some((job) => !job.finished_at)) timer = setTimeout(() => listJobs().catch(showError), REFRESH_MS);
  if (!jobs) return;
  const shown = JSON.stringify([jobInAddress(), ...jobs.slice(0, wanted).map((job) => [job.id, job.state])]);
  // Drawing the same rows again would take the focus off them.
  if (shown !== byId("jobs").dataset.shown) byId("jobs").replaceChildren(...jobs.slice(0, wanted).map(row));
  byId("jobs").dataset.shown = shown;
  byId("older").hidden = jobs.length <= wanted;
  byId("recent").hidden = !jobs.length;
}

function row(job) {
  const when = new Date(job.created_at).toLocaleString([], { dateStyle: "short", timeStyle: "short" });
  const about = [job.action === "optimize" ? "" : job.action, targetOf(job), when].filter(Boolean).join(" · ");
  const answer = job.action === "inspect" ? "Uploaded model" : job.headline ?? (job.error ? job.error.title : (job.verdict ?? job.state));
  const link = element("a", { href: `#job=${job.id}`, ariaCurrent: job.id === jobInAddress() ? "true" : null },
    element("span", { title: job.model }, shortened(job.model)),
    element("span", { className: `answer ${job.error ? "bad" : (job.tone ?? "")}` }, answer),
    element("span", { className: "quiet" }, about));
  const onclick = () => confirmedDelete(job).catch(showError);
  return element("li", { className: "row" }, link, element("button", { type: "button", className: "plain", ariaLabel: `Delete the job on ${job.model}`, onclick }, "×"));
}

// The first click only asks, since a deleted result is gone for good.
function confirmedDelete(job) {
  const dialog = byId("delete-dialog");
  byId("delete-what").textContent = shortened(job.model);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = resolve)).then(() => dialog.returnValue === "delete" && deleteJob(job.id));
}

export async function deleteJob(id) {
  if (id === jobInAddress()) {
    history.replaceState(null, "", location.pathname);
    window.dispatchEvent(new HashChangeEvent("hashchange"));
  }
  await removeJob(id);
  await listJobs();
}

byId("older").onclick = () => {
  wanted += 2 * PAGE;
  listJobs().catch(showError);
};
