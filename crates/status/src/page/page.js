
const POLL_MS = 1000;
const PATIENCE_MS = 5000;
// Rates are over this many polls.
const WINDOW = 5;

// The latest statuses of one run of the job, oldest first.
let samples = [];

function phaseOf({ phase, ending, missing_processes: missing, checkpoints }) {
  if (phase === "waiting_for_peers") return [`Waiting for process ${missing.join(", ")}`, "warn"];
  if (phase === "ended") return [{ stopped: "Stopped", canceled: "Canceled" }[ending] ?? "Finished", ""];
  if (phase === "running") return checkpoints.failed_in_a_row ? ["Checkpoints failing", "bad"] : ["Running", "good"];
  return { starting: ["Starting", "warn"], restarting: ["Restarting", "bad"], failed: ["Failed", "bad"] }[phase] ?? [phase, ""];
}

// Each step with its rates. With one sample, they are over the whole run.
function withRates(status) {
  const before = samples.length > 1 ? samples[0] : null;
  const ms = Math.max(1, status.taken_at - (before?.taken_at ?? status.started_at));
  return status.steps.map((step, at) => {
    const old = before?.steps[at];
    const gain = (read) => Math.max(0, read(step) - (old ? read(old) : 0)) / ms;
    const share = (name) => Math.min(1, gain((one) => one[name]) / status.workers);
    const rate = (name) => gain((one) => one[name]) * 1e3;
    return { ...step, rateIn: rate("records_in"), rateOut: rate("records_out"), load: share("busy_ms"), held: share("backpressured_ms") };
  });
}

function drawHeader(status) {
  const [phase, tone] = phaseOf(status);
  document.title = `${status.job} · ${phase} · holdpoint`;
  fill("job", status.job);
  fill("phase", phase);
  byId("phase").className = `pill ${tone}`;
  const up = Math.max(1, Math.floor((status.taken_at - status.started_at) / 1e3)) * 1e3;
  const resumed = status.resumed_from === null ? [] : [`resumed from checkpoint ${status.resumed_from}`];
  fill("facts", [counted(status.workers, "worker"), `up ${time(up)}`, ...resumed].join(" · "));
  fill("notes", status.notes.join(" · "));
}

function drawTiles({ checkpoints, taken_at: now }, steps) {
  const tile = (title, figure, details, tone = "") => {
    const detail = element("p", "detail", ...details.filter(Boolean).map(quiet));
    return element("div", `card ${tone}`, element("p", "quiet", title), element("p", "figure", figure), detail);
  };
  const sum = (items, read) => items.reduce((total, item) => total + read(item), 0);
  const sources = steps.filter((step) => step.kind === "source");
  const [done, all] = ["done", "total"].map((name) => sum(sources, (step) => step.progress?.[name] ?? 0));
  const progress = all && `${Math.floor((done / all) * 100)}% of the input`;
  const last = checkpoints.last_committed;
  const age = last && Math.max(0, now - last.triggered_at - last.duration_ms);
  const good = checkpoints.history.filter((checkpoint) => checkpoint.status === "committed");
  const times = good.map((checkpoint) => checkpoint.duration_ms).sort((a, b) => a - b);
  fill(
    "tiles",
    tile("Records a second", amount(sum(sources, (step) => step.rateOut)), [`${amount(sum(sources, (step) => step.records_out))} read`, progress]),
    tile(
      "Last checkpoint",
      last ? `${age < 60e3 ? `${(age / 1e3).toFixed(1)} s` : time(age)} ago` : "None yet",
      [`${checkpoints.committed.toLocaleString("en")} committed`, `${checkpoints.failed} failed`],
      checkpoints.failed_in_a_row ? "bad" : "",
    ),
    tile("Median checkpoint", times.length ? time(times[times.length >> 1]) : "–", [times.length && `longest ${time(times.at(-1))}`]),
    tile("State", last ? bytes(last.total_bytes) : "–", [last && `${amount(sum(last.steps, (step) => step.entries))} entries`]),
  );
}

function meter(share, tone) {
  const level = element("div");
  level.style.width = `${share * 100}%`;
  return element("div", `meter ${tone}`, element("div", "track", level), element("span", "", `${Math.round(share * 100)}%`));
}

function drawSteps(status, steps) {
  const cell = (label, content) => {
    const made = element("td", content ? "" : "none quiet", ...(content ? [content].flat() : ["–"]));
    made.dataset.label = label;
    return made;
  };
  const row = (step) => {
    const saved = status.checkpoints.last_committed?.steps.find((one) => one.step === step.name);
    const late = step.late_records ? [element("span", "tag warn", `${amount(step.late_records)} late`)] : [];
    return element(
      "tr",
      "",
      element("td", "", bold(step.name), element("span", "tag", step.kind), ...late),
      cell("In / s", step.kind !== "source" && amount(step.rateIn)),
      cell("Out / s", step.kind !== "sink" && amount(step.rateOut)),
      cell("Busy", meter(step.load, "")),
      cell("Backpressure", meter(step.held, "warn")),
      cell("Watermark lag", step.watermark !== null && time(Math.max(0, status.taken_at - step.watermark))),
      cell("State", saved && [...(step.kind === "keyed" ? [quiet(`${amount(saved.entries)} entries · `)] : []), bytes(saved.total_bytes)]),
    );
  };
  fill("steps", ...steps.map(row));
  const busiest = steps.reduce((a, b) => (a && a.load >= b.load ? a : b), null);
  const share = Math.round((busiest?.load ?? 0) * 100);
  fill("bottleneck", ...(share ? ["Busiest: ", bold(busiest.name), `, with ${share}% of the workers' time`] : []));
}

function drawFailures({ checkpoints, incidents, restarts }) {
  const failed = checkpoints.history.filter((checkpoint) => checkpoint.failed).map((checkpoint) => ({
    time: checkpoint.triggered_at + checkpoint.duration_ms,
    what: `Checkpoint ${checkpoint.id}`,
    cause: checkpoint.cause,
  }));
  const all = [...failed, ...incidents.map((incident) => ({ ...incident, what: "Job stopped" }))];
  const line = (one) => element("li", "", quiet(clock(one.time)), bold(one.what), element("span", "", one.cause));
  fill("failures", ...all.sort((a, b) => b.time - a.time).slice(0, 20).map(line));
  const counts = `${counted(checkpoints.failed, "failed checkpoint")} · ${counted(restarts, "restart")}`;
  fill("failed", checkpoints.failed || incidents.length ? counts : "None since the job started");
}

function draw() {
  const status = samples.at(-1);
  if (!status) return;
  const steps = withRates(status);
  byId("main").hidden = false;
  drawHeader(status);
  drawTiles(status, steps);
  drawSteps(status, steps);
  drawCheckpoints(status);
  drawFailures(status);
}

async function fetchStatus() {
  try {
    const response = await fetch("status.json", { signal: AbortSignal.timeout(PATIENCE_MS) });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

async function poll() {
  const status = await fetchStatus();
  setTimeout(poll, POLL_MS);
  document.body.classList.toggle("stale", !status);
  byId("alert").hidden = Boolean(status);
  if (status) {
    samples = [...samples.filter((old) => old.started_at === status.started_at), status].slice(-WINDOW - 1);
    return draw();
  }
  const since = samples.length ? ` These figures are from ${clock(samples.at(-1).taken_at)}.` : "";
  fill("alert", `The job does not answer: it may have ended.${since} Still trying.`);
  fill("phase", "No answer");
  byId("phase").className = "pill bad";
  document.title = "No answer · holdpoint";
}

function pick(checkpoint) {
  if (checkpoint === picked) return;
  picked = checkpoint;
  drawCheckpoints(samples.at(-1));
}

for (const chart of [byId("timeline"), byId("sizes")]) {
  const point = (event) => pick(event.target.closest(".bar")?.dataset.checkpoint ?? picked);
  chart.addEventListener("pointermove", point);
  chart.addEventListener("pointerdown", point);
  chart.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && pick(null));
}
addEventListener("resize", () => samples.length && drawCheckpoints(samples.at(-1)));
poll();
