
// With the gap beside it.
const [NARROWEST_BAR_PX, WIDEST_BAR_PX] = [6, 26];

// The checkpoint under the pointer, as its id and trigger time: an id can come again.
let picked = null;
const identity = (checkpoint) => `${checkpoint.id}@${checkpoint.triggered_at}`;

// Steps overlap, so a checkpoint's time is that of its slowest step, and then the commit.
function phasesOf(checkpoint) {
  const own = (step) => step.alignment_ms + step.sync_phase_ms + step.async_phase_ms;
  const slowest = checkpoint.steps.reduce((a, b) => (a && own(a) >= own(b) ? a : b), null);
  const phases = slowest ? { alignment: slowest.alignment_ms, sync: slowest.sync_phase_ms, async: slowest.async_phase_ms } : {};
  const parts = Object.entries({ ...phases, commit: checkpoint.commit_ms });
  const rest = parts.reduce((left, [, ms]) => left - ms, checkpoint.duration_ms);
  return { slowest, parts: rest >= 1 ? [...parts, ["other", rest]] : parts };
}

function timeStack(checkpoint, now) {
  if (checkpoint.status === "committed") return phasesOf(checkpoint).parts;
  if (checkpoint.status === "triggered") return [["pending", Math.max(0, now - checkpoint.triggered_at)]];
  return [[checkpoint.failed ? "failed" : "pending", checkpoint.duration_ms]];
}

function sizeStack({ status, new_bytes: fresh, total_bytes: total }) {
  return status === "committed" ? [["new", fresh], ["whole", Math.max(0, total - fresh)]] : [];
}

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 3, 4, 5, 6, 8].find((step) => step * unit >= value) ?? 10);
}

// Draws as many of the newest checkpoints as fit, each as a stack of [class, value].
function drawChart(id, history, stackOf, format) {
  const shown = history.slice(-Math.max(10, Math.floor(byId(id).clientWidth / NARROWEST_BAR_PX)));
  if (shown.length === 0) return fill(id, element("p", "nothing", "None in this run yet"));
  const stacks = shown.map(stackOf);
  const top = roundUp(Math.max(1, ...stacks.map((stack) => stack.reduce((sum, [, value]) => sum + value, 0))));
  const rules = [0, 0.5, 1].map((share) => {
    const rule = element("div", "rule", element("span", "", share ? format(top * share) : "0"));
    rule.style.bottom = `${share * 100}%`;
    return rule;
  });
  const bars = shown.map((checkpoint, at) => {
    const bar = element("div", identity(checkpoint) === picked ? "bar picked" : "bar");
    bar.dataset.checkpoint = identity(checkpoint);
    for (const [name, value] of stacks[at]) {
      const piece = bar.appendChild(element("div", name));
      piece.style.height = `${Math.max(name === "failed" ? 6 : 0, (value / top) * 100)}%`;
    }
    return bar;
  });
  const ends = [shown[0], shown.at(-1)].map((end) => element("span", "", clock(end.triggered_at)));
  const span = element("div", "span", ...ends);
  span.style.maxWidth = `${shown.length * WIDEST_BAR_PX}px`;
  fill(id, ...rules, element("div", "bars", ...bars), span);
}

// Until every worker had written its state, as `holdpoint list` has it. The commit comes after that.
const tookMs = (checkpoint) => checkpoint.acknowledged_at - checkpoint.triggered_at;
const millis = (ms) => (ms < 1 ? "under 1 ms" : time(ms));

function describe(checkpoint, isRestored) {
  const name = bold(`${checkpoint.kind === "savepoint" ? "Savepoint" : "Checkpoint"} ${checkpoint.id}`);
  if (checkpoint.status === "triggered") return [name, " is under way."];
  if (checkpoint.status !== "committed") return [name, ` was given up after ${time(checkpoint.duration_ms)}.\n${checkpoint.cause}`];
  const took = ` took ${millis(tookMs(checkpoint))}`;
  if (isRestored) return [name, `${took}, in an earlier run. This run resumed from it.`];
  const { slowest, parts } = phasesOf(checkpoint);
  const split = parts.map(([phase, ms]) => `${phase} ${time(ms)}`).join(" · ");
  const blame = slowest ? [" Slowest step: ", bold(slowest.step), ` on worker ${slowest.slowest_worker}.`] : [];
  return [name, `${took}, and then its commit ${time(checkpoint.commit_ms)}.`, ...blame, `\n${split}`];
}

function drawCheckpoints({ checkpoints: { history, last_committed: last }, taken_at: now, ...status }) {
  drawChart("timeline", history, (checkpoint) => timeStack(checkpoint, now), time);
  drawChart("sizes", history, sizeStack, bytes);
  const chosen = history.find((checkpoint) => identity(checkpoint) === picked) ?? last;
  const isRestored = chosen?.commit_ms === 0 && !history.some((checkpoint) => identity(checkpoint) === identity(chosen));
  fill("chosen", ...(chosen ? describe(chosen, isRestored) : []));
  const times = history.filter((checkpoint) => checkpoint.status === "committed").map(tookMs).sort((a, b) => a - b);
  fill("median", times.length ? `median ${millis(times[times.length >> 1])}` : "");
  const size = chosen?.status === "committed" ? [bold(bytes(chosen.total_bytes)), `, of which ${bytes(chosen.new_bytes)} new.`] : [];
  const refused = status.cleaner_failures ? `, ${counted(status.cleaner_failures, "delete")} failed` : "";
  fill("size", ...size, `\n${counted(status.cleaner_backlog_files, "file")} to delete${refused}`);
}
