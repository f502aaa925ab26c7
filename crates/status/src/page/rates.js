
// Rates are over this many polls.
const WINDOW = 5;
const SILENT_AFTER_MS = 3500;

// The latest statuses of one run of the process that serves the page, oldest first.
let samples = [];

function remember(status) {
  samples = [...samples.filter((old) => old.started_at === status.started_at), status].slice(-WINDOW - 1);
}

// Each process with its steps' rates, by its own clock. With one sample, they are over its whole run.
function processesWithRates(status) {
  return status.processes.map((process, index) => {
    const known = samples.filter((sample) => sample.processes[index].started_at === process.started_at);
    const unchanged = known.find((sample) => sample.processes[index].taken_at === process.taken_at);
    const isSilent = status.phase === "running" && status.taken_at - unchanged.taken_at > SILENT_AFTER_MS;
    const before = known[0] === unchanged ? null : known[0].processes[index];
    const ms = Math.max(1, process.taken_at - (before?.taken_at ?? process.started_at));
    const steps = process.steps.map((step, at) => {
      const isWorking = status.phase === "running" && !isSilent;
      const gain = (name) => (isWorking ? Math.max(0, step[name] - (before?.steps[at]?.[name] ?? 0)) / ms : 0);
      const share = (name) => Math.min(1, gain(name) / status.workers);
      const [rateIn, rateOut] = [gain("records_in") * 1e3, gain("records_out") * 1e3];
      return { ...step, rateIn, rateOut, load: share("busy_ms"), held: share("backpressured_ms") };
    });
    return { ...process, index, isSilent, steps };
  });
}

// Each step of the whole job, with its rates, its event time and its part of the last checkpoint.
function stepsWithRates(status, processes) {
  return status.job_steps.map((step, at) => {
    const total = (name) => sum(processes, (process) => process.steps[at]?.[name] ?? 0);
    return {
      ...step,
      rateIn: total("rateIn"),
      rateOut: total("rateOut"),
      load: total("load") / processes.length,
      held: total("held") / processes.length,
      time: status.watermarks.find((one) => one.step === step.name),
      saved: status.checkpoints.last_committed?.steps.find((one) => one.step === step.name),
    };
  });
}

const sourcesOf = (steps) => steps.filter((step) => step.kind === "source");
const readRate = (steps) => sum(sourcesOf(steps), (step) => step.rateOut);
