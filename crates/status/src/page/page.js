
const RETRY_MS = 1000;
const PATIENCE_MS = 6000;
// By this the server knows whether this page has learnt how the job ended.
const WATCHER = Math.random().toString(36).slice(2);

const LABELS = {
  failed: ["Failed", "bad"],
  replaced: ["Replaced", "warn"],
  restarting: ["Restarting", "bad"],
  checkpoint_failed: ["Checkpoints failing", "bad"],
  checkpoint_overdue: ["Checkpoint overdue", "warn"],
  watermark_stalled: ["Event time stalled", "warn"],
  starting: ["Starting", "warn"],
  running: ["Running", "good"],
  finished: ["Finished", "good"],
  already_finished: ["Already finished", "good"],
  stopped: ["Stopped", ""],
  canceled: ["Canceled", ""],
};

const ENDINGS = {
  finished: "All input was read, and all output is published.",
  already_finished: "An earlier run read all the input, so this one wrote nothing.",
  stopped: "It was asked to stop, took a last checkpoint and published its output. The next run carries on from there.",
  canceled: "It ended without a last checkpoint. Nothing is lost: the next run resumes from the one before.",
};

let isAnswered = true;
const isOver = (status) => status.phase === "ended" || status.phase === "failed";
const sentence = (text) => text.replace(/^[a-z]+(?= )/, (word) => word[0].toUpperCase() + word.slice(1)).replace(/([^.])$/, "$1.");
// Messages put names in backquotes.
const withNames = (text) => text.split(/`([^`]+)`/).map((piece, at) => (at % 2 ? element("code", "", withoutSuffix(piece)) : piece));

function labelOf(status) {
  if (!isAnswered && !isOver(status)) return ["No answer", "bad"];
  if (status.phase === "waiting_for_peers") return [`Waiting for process ${status.missing_processes.join(", ")}`, status.restarts ? "bad" : "warn"];
  return LABELS[status.ending ?? status.problems[0]?.kind ?? status.phase] ?? [status.phase, ""];
}

function drawHeader(status) {
  const [[label, tone], several] = [labelOf(status), status.processes.length > 1];
  const place = shortPath(status.location.replace(/[/\\]\.?checkpoints$/, ""));
  document.title = [label, place, status.job, several && `process ${status.process}`].filter(Boolean).join(" · ");
  fill("job", status.job);
  fill("place", titled(place, status.location));
  fill("phase", label);
  byId("phase").className = `pill ${tone}`;
  const facts = [
    several && `process ${status.process} of ${status.processes.length}`,
    counted(status.workers * status.processes.length, "worker"),
    `${isOver(status) ? "ran" : "up"} ${lapse(status.taken_at - status.started_at)}`,
    status.resumed_from !== null && `resumed from checkpoint ${status.resumed_from}`,
  ];
  fill("facts", facts.filter(Boolean).join(" · "));
  fill("location", `Checkpoints: ${status.location}`);
}

function drawAlerts(status) {
  const alert = (tone, title, text) => element("p", `alert ${tone}`, bold(sentence(title)), " ", ...withNames(sentence(text)));
  const problem = ({ kind, summary, detail }) => {
    if (kind === "replaced") return alert("warn", "A later run has taken over", detail);
    return alert(LABELS[kind]?.[1] ?? labelOf(status)[1], summary, detail);
  };
  const [[label, tone], at] = [labelOf(status), clock(status.taken_at)];
  const alerts = status.ending ? [alert(tone, label, ENDINGS[status.ending] ?? "")] : status.problems.map(problem);
  const gone = isOver(status)
    ? alert("", `The process exited at ${at}`, "This page shows the next run when it starts.")
    : alert("bad", `No answer since ${at}`, "The process was killed, hangs or is out of reach: it did not say that its job had ended. Still trying.");
  const notes = status.notes.map((note) => alert("", "Note", note));
  fill("alerts", ...(isAnswered ? alerts : isOver(status) ? [...alerts, gone] : [gone]), ...notes);
}

function drawTiles({ checkpoints, totals, progress, taken_at: now, ...status }, steps) {
  const tile = (title, figure, details, tone = "") => {
    const detail = element("p", "detail", ...details.filter(Boolean).flatMap((text) => [quiet(text), " "]));
    return element("div", `card ${tone}`, element("p", "quiet", title), element("p", "figure", figure), detail);
  };
  const last = checkpoints.last_committed;
  const committedAt = last && last.triggered_at + last.duration_ms;
  const age = Math.max(0, now - committedAt);
  const isLive = isAnswered && !isOver(status);
  const when = isLive || age > 3600e3 ? `${age < 60e3 ? `${(age / 1e3).toFixed(1)} s` : time(age)} ago` : clock(committedAt);
  const read = status.ending === "finished" ? "100%" : progress && percent(progress.done, progress.total);
  fill(
    "tiles",
    tile("Records a second", isLive ? amount(readRate(steps)) : "–", [read && `${read} of the input`, status.processes.length > 1 && "all processes"]),
    tile(
      totals?.since ? `Read since checkpoint ${totals.since}` : "Read in all",
      totals ? whole(totals.read) : "–",
      totals ? [`${whole(totals.late)} late`, `${whole(totals.rejected)} rejected`] : [isLive && "counted at each checkpoint"],
    ),
    tile(
      "Last checkpoint",
      last ? when : status.phase === "running" ? "None yet" : "–",
      [last && `id ${last.id}`, `${whole(checkpoints.committed)} committed`, `${whole(checkpoints.failed)} failed`],
      checkpoints.failed_in_a_row ? "bad" : status.checkpoint_overdue_ms ? "warn" : "",
    ),
    tile("State", last ? bytes(last.total_bytes) : "–", [last && `${amount(sum(last.steps, (step) => step.entries))} entries`]),
  );
}

function draw() {
  const status = samples.at(-1);
  if (!status) return;
  const processes = processesWithRates(status);
  const steps = stepsWithRates(status, processes);
  byId("main").hidden = false;
  document.body.classList.toggle("stale", !isAnswered && !isOver(status));
  drawHeader(status);
  drawAlerts(status);
  drawTiles(status, steps);
  drawGraph(steps);
  drawSteps(steps);
  drawEventTime(status, isOver(status));
  drawProcesses(status, processes);
  drawCheckpoints(status);
  drawFailures(status);
}

async function fetchStatus(query) {
  try {
    const response = await fetch(`status.json${query}`, { signal: AbortSignal.timeout(PATIENCE_MS) });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

// The server answers a watch after a second, or at once when the job is over. The next one is sent
// before anything is drawn, so that one is nearly always waiting.
async function poll(query) {
  const status = await fetchStatus(query);
  const isLive = status && !isOver(status);
  if (isLive) poll(`?watch=${WATCHER}`);
  else setTimeout(poll, RETRY_MS, "");
  isAnswered = Boolean(status);
  // A job that is over stays as it was when it ended.
  const known = samples.at(-1);
  if (status && !(known?.started_at === status.started_at && isOver(known))) remember(status);
  if (samples.length === 0) fill("phase", "No answer");
  draw();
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
addEventListener("resize", draw);
poll("");
