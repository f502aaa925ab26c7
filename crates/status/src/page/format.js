"use strict";

const byId = (id) => document.getElementById(id);

// Strings become text nodes, so nothing that a job says can become markup.
function element(tag, classes, ...children) {
  const made = document.createElement(tag);
  if (classes) made.className = classes;
  made.append(...children);
  return made;
}

// What has not changed is left alone, so that it can be selected and copied.
function fill(id, ...children) {
  const [target, next] = [byId(id), element("div", "", ...children)];
  if (target.innerHTML !== next.innerHTML) target.replaceChildren(...next.childNodes);
}

const bold = (text) => element("b", "", text);
const quiet = (text) => element("span", "quiet", text);
const tag = (text, tone = "") => [" ", element("span", `tag ${tone}`, text)];
const titled = (text, title) => Object.assign(element("span", "", text), { title });
const sum = (items, read) => items.reduce((total, item) => total + read(item), 0);
const whole = (number) => number.toLocaleString("en");
const percent = (done, total) => `${Math.floor((done / total) * 100)}%`;
const digits = (number) => String(Number(number.toPrecision(3)));
const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

function scaled(number, units) {
  let place = 0;
  for (; number >= 999.5 && place < units.length - 1; place++) number /= 1000;
  return digits(number) + units[place];
}

const amount = (number) => scaled(number < 1 ? Number(number.toFixed(1)) : number, ["", " k", " M", " G", " T"]);
const bytes = (number) => scaled(number, ["B", "kB", "MB", "GB", "TB"].map((unit) => `\u00a0${unit}`));

function time(ms) {
  if (ms < 60e3) return ms === 0 ? "0" : scaled(ms * 1e3, [" µs", " ms", " s"]);
  const minutes = Math.floor(ms / 60e3);
  const [hours, days] = [Math.floor(minutes / 60), Math.floor(minutes / 1440)];
  if (hours === 0) return `${minutes} min ${Math.floor(ms / 1e3) % 60} s`;
  if (days === 0) return `${hours} h ${minutes % 60} min`;
  return days < 365 ? `${days} d ${hours % 24} h` : `${digits(days / 365.25)} years`;
}

// In whole seconds, for a time that keeps growing.
const lapse = (ms) => time(Math.max(1, Math.floor(ms / 1e3)) * 1e3).replace(/ 0 (s|min|h)$/, "");

// A watermark can lie beyond any date.
function moment(time) {
  const date = new Date(time);
  return Number.isNaN(date.getTime()) ? `${time} ms` : date.toISOString().slice(0, -5).replace("T", " ");
}

// The name of a followed file ends in the time at which it was found.
const withoutSuffix = (name) => name.replace(/@\d{16}$/, "");

// The last two parts of a path.
const shortPath = (path) => withoutSuffix(path).replace(/^.*[^/\\][/\\](?=[^/\\]+[/\\][^/\\]+$)|^[/\\]/, "");
