// Each failover drawn as a timeline, and the latest events.

import { badge, byId, duration, el, moment, update } from "./dom.js";

const meanings = {
  silence: "from the last heartbeat to the first accusation",
  verdict: "until a majority agreed",
  fence: "until the node was confirmed off",
  grant: "until its services had a new holder",
  start: "until they were running",
};

// The reader's choices, by the index of a failover's first event.
const unfolded = new Map();

export function showHistory({ events, failovers }) {
  const cards = failovers.toReversed().map((failover, i) => card(failover, i === 0));
  update(byId("failovers"), cards.length ? cards : [el("p.card.quiet", "None in the history that the cluster keeps.")]);
  update(byId("events"), events.toReversed().map((event) => eventRow(moment(event.time), event)));
}

const eventRow = (when, event) => el("tr", el("td.quiet", when), el("th", event.kind), el("td.why", event.text));

function card(failover, newest) {
  const offset = (event) => Math.max(0, (Date.parse(event.time) - Date.parse(failover.start)) / 1000);
  const steps = el(
    "details",
    el("summary.quiet", "Step by step"),
    el("div.scrolls", el("table.events", el("tbody", failover.events.map((event) => eventRow(`+${offset(event).toFixed(3)} s`, event))))),
  );
  const key = failover.events[0].index;
  steps.open = unfolded.get(key) ?? newest;
  steps.firstChild.addEventListener("click", () => unfolded.set(key, !steps.open));

  const outcome = !failover.complete
    ? badge("unfinished")
    : badge("up", `${failover.services.length ? "recovered" : "done"} in ${duration(failover.seconds)}`);
  return el(
    "article.card.failover",
    el("div.heading", el("h3", failover.summary), el("span.quiet", moment(failover.start)), outcome),
    failover.seconds > 0 && timeline(failover),
    steps,
  );
}

function timeline({ phases, seconds }) {
  const legend = phases.map((phase) => {
    const entry = el(`span.dot.${phase.name}`, `${phase.name} `, el("b", duration(phase.seconds)));
    entry.title = meanings[phase.name];
    return entry;
  });
  // A quick takeover would be a sliver beside the silence before it.
  const takeover = seconds - phases[0].seconds;
  const enlarged = phases[0].name === "silence" && takeover >= 0.001 && takeover < seconds / 5 &&
    el("div.enlarged", el("div.quiet", `The last ${duration(takeover)}, enlarged`), scale(phases.slice(1), takeover));
  return el("figure", scale(phases, seconds), enlarged, el("figcaption", legend));
}

// scale draws phases end to end, over an axis.
function scale(phases, seconds) {
  const percent = (part) => `${(100 * part) / seconds}%`;
  const bars = phases.map((phase) => {
    const bar = el(`span.${phase.name}`);
    bar.style.width = percent(phase.seconds);
    bar.title = `${phase.name}, ${duration(phase.seconds)}: ${meanings[phase.name]}`;
    return bar;
  });
  const marks = ticks(seconds).map((at) => {
    const mark = el("span", seconds < 1 ? `${+(at * 1000).toPrecision(3)} ms` : `${+at.toPrecision(3)} s`);
    mark.style.left = percent(at);
    return mark;
  });
  return [el("div.bars", bars), el("div.axis.quiet", marks)];
}

// ticks returns a few round numbers from zero, stopping short of the edge.
function ticks(end) {
  const magnitude = 10 ** Math.floor(Math.log10(end / 7));
  const step = [1, 2, 5, 10].map((n) => n * magnitude).find((size) => end / size <= 7.5);
  return Array.from({ length: Math.ceil((0.93 * end) / step) }, (_, i) => i * step);
}
