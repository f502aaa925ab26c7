
function meter(share, tone = "") {
  const level = element("div");
  level.style.width = `${share * 100}%`;
  return element("div", `meter ${tone}`, element("div", "track", level), element("span", "", `${Math.round(share * 100)}%`));
}

// A narrow screen shows each cell under its own heading, and leaves out those that are empty.
function table(classes, headings, rows) {
  const cell = (content, at) => {
    const made = element("td", content ? "" : "none quiet", ...(content ? [content].flat(2).filter(Boolean) : ["–"]));
    if (at > 0) made.dataset.label = headings[at];
    return made;
  };
  const head = element("thead", "", element("tr", "", ...headings.map((heading) => element("th", "", heading))));
  return element("table", classes, head, element("tbody", "", ...rows.map((row) => element("tr", "", ...row.map(cell)))));
}

function drawSteps(steps) {
  const row = ({ saved, ...step }) => {
    const { read, written, late, rejected } = saved?.totals ?? {};
    const watermark = step.time ? step.time.watermark : step.watermark;
    const total = { source: read, sink: written }[step.kind];
    return [
      [bold(step.name), tag(step.kind), late && tag(`${whole(late)} late`, "warn"), rejected && tag(`${whole(rejected)} rejected`, "warn")],
      step.kind !== "source" && amount(step.rateIn),
      step.kind !== "sink" && amount(step.rateOut),
      meter(step.load),
      meter(step.held, "warn"),
      total !== undefined && whole(total),
      watermark !== null && moment(watermark),
      saved && [step.kind === "keyed" && quiet(`${amount(saved.entries)} entries · `), bytes(saved.total_bytes)],
    ];
  };
  const headings = ["Step", "In / s", "Out / s", "Busy", "Backpressure", "In all", "Watermark (UTC)", "State"];
  fill("steps", table("steps", headings, steps.map(row)));
  const busiest = steps.reduce((a, b) => (a && a.load >= b.load ? a : b), null);
  const share = Math.round((busiest?.load ?? 0) * 100);
  fill("bottleneck", ...(share ? ["Busiest: ", bold(busiest.name), `, with ${share}% of the workers' time`] : []));
}

function storyOf(all, isOver) {
  if (all.has_ended) return [" has read all its input."];
  if (all.lateness_ms === null) return [" has no lateness, and so no watermark. Windows close when its input ends."];
  const stalled = !isOver && all.stalled_for_ms >= 3e3 ? ` for ${lapse(all.stalled_for_ms)}` : "";
  const [has, is] = stalled ? [" has had", " has stood"] : [" has", " is"];
  const where = all.watermark === null ? [`${has} no watermark${stalled || " yet"}.`] : [`${is} at `, bold(`${moment(all.watermark)} UTC`), `${stalled}.`];
  if (!all.held_back_by || isOver) return [...where, all.open_inputs > 0 && all.idle_inputs === all.open_inputs ? " All its inputs are idle." : ""];
  const { input, held_for_ms: held } = all.held_back_by;
  const rule = all.idle_after_ms === null ? "Inputs never turn idle here." : `An input turns idle after ${lapse(all.idle_after_ms)} with nothing to read.`;
  return [...where, " ", bold(shortPath(input)), ` has held the other inputs back for ${lapse(held)}. ${rule}`];
}

function drawEventTime({ watermarks }, isOver) {
  const source = (all) => {
    const furthest = all.held_back_by?.furthest ?? Math.max(...all.inputs.map((input) => input.watermark ?? -Infinity));
    const row = ({ name, state, watermark, stalled_for_ms: still }) => [
      [
        titled(shortPath(name), name),
        name === all.held_back_by?.input && tag("holds the rest back", "warn"),
        state === "idle" && tag("idle"),
        state === "missing" && tag("not seen since the start", "bad"),
      ],
      watermark === null ? "no record yet" : moment(watermark),
      watermark !== null && watermark < furthest && time(furthest - watermark),
      !isOver && (still < 2e3 ? "under 2 s" : lapse(still)),
    ];
    const more = all.open_inputs - all.inputs.filter((input) => input.state !== "missing").length;
    return [
      element("p", "story", "Step ", bold(all.step), ...storyOf(all, isOver)),
      all.inputs.length > 0 && table("inputs", ["Input", "Watermark (UTC)", "Behind the furthest", "Unmoved for"], all.inputs.map(row)),
      more > 0 && element("p", "story", `${counted(more, "more input")}, none of which holds the rest back.`),
    ];
  };
  byId("time").hidden = watermarks.length === 0;
  fill("inputs", ...watermarks.flatMap(source).filter(Boolean));
  const [open, idle] = ["open_inputs", "idle_inputs"].map((name) => sum(watermarks, (all) => all[name]));
  fill("open", open ? `${counted(open, "open input")} · ${whole(idle)} idle` : "");
}

function drawProcesses(status, processes) {
  const rate = sum(processes, (process) => readRate(process.steps));
  const row = ({ index, steps, ...process }) => {
    const [done, all] = ["done", "total"].map((name) => sum(steps, (step) => step.progress?.[name] ?? 0));
    const trouble = process.is_connected ? process.isSilent && "silent" : process.started_at === null ? "not here yet" : "lost";
    return [
      [bold(`${index}`), " ", quiet(process.address), index === status.process && tag("this one"), trouble && tag(trouble, trouble === "lost" ? "bad" : "warn")],
      !trouble && amount(readRate(steps)),
      !trouble && rate > 0 && meter(readRate(steps) / rate),
      !trouble && meter(Math.min(1, sum(steps, (step) => step.load))),
      all > 0 && percent(done, all),
    ];
  };
  byId("processes").hidden = processes.length < 2;
  if (processes.length < 2) return fill("shares");
  fill("shares", table("shares", ["Process", "Read / s", "Share of the rate", "Busy", "Of its own input"], processes.map(row)));
}

function drawFailures({ checkpoints, incidents, restarts, ...status }) {
  const failed = checkpoints.failures.map(({ id, triggered_at: at, duration_ms: took, cause }) => ({ time: at + took, what: `Checkpoint ${id}`, cause }));
  const own = incidents.map((incident, at) => {
    const isLast = status.phase === "failed" && at === incidents.length - 1;
    return { ...incident, what: isLast ? "Job ended" : "Restart" };
  });
  const theirs = status.processes.map(({ last_incident: incident }, index) => index !== status.process && incident && { ...incident, what: `In process ${index}` });
  const all = [...failed, ...own, ...theirs.filter(Boolean)].sort((a, b) => b.time - a.time);
  const when = (time) => (status.taken_at - time > 12 * 3600e3 ? `${new Date(time).toLocaleDateString()} ` : "") + clock(time);
  fill("failures", ...all.map((one) => element("li", "", quiet(when(one.time)), bold(one.what), element("span", "", one.cause))));
  const counts = `${counted(checkpoints.failed, "failed checkpoint")} · ${counted(restarts, "restart")}`;
  fill("failed", all.length ? counts : "None since this process started");
}
