// The table of services: trouble first, a page at a time.

import { badge, byId, el, prose, update } from "./dom.js";

const pageSize = 25;
const urgency = ["blocked", "stopping", "starting", "maintenance", "running", "stopped"];
const byName = new Intl.Collator(undefined, { numeric: true }).compare;

let services = [];
let shown = pageSize;

export function showServices(all) {
  services = Object.entries(all)
    .map(([name, service]) => ({ ...service, name, nodes: nodesOf(service) }))
    .sort((a, b) => urgency.indexOf(a.state) - urgency.indexOf(b.state) || byName(a.name, b.name));
  update(byId("tally"), urgency.map((state) => {
    const count = services.filter((service) => service.state === state).length;
    return count && badge(state, `${count} ${state}`);
  }));
  showRows();
}

function nodesOf({ node, instances }) {
  return instances ? Object.keys(instances).filter((name) => instances[name].state === "running") : [node];
}

function showRows() {
  const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  // Node names are short, so a word that is one means only that node.
  const nodes = new Set(services.flatMap((service) => service.nodes.map((node) => node.toLowerCase())));
  const matches = services.filter((service) => words.every((word) => nodes.has(word)
    ? [service.name, ...service.nodes].some((name) => name.toLowerCase() === word)
    : service.name.toLowerCase().includes(word) || service.state === word));
  update(byId("services"), matches.length ? matches.slice(0, shown).map(row) : [nothing()]);
  const hidden = matches.length - shown;
  Object.assign(byId("more"), { hidden: hidden <= 0, textContent: `Show the other ${hidden}` });
}

function nothing() {
  const cell = el("td.quiet", services.length ? "No service matches." : "This node knows of no services.");
  cell.colSpan = 5;
  return el("tr", cell);
}

function row(service) {
  const instances = Object.entries(service.instances ?? {}).filter(([, instance]) => instance.state !== "running");
  const others = [
    ...(service.standbys ?? []).map(({ node, state, progress }) =>
      el("div", badge(state, `standby ${node}: ${state}`), progress && el("span.quiet", ` ${progress}`))),
    ...instances.map(([node, { state, reason }]) => el("div", badge(state, `${node}: ${state}`), el("span.quiet", ` ${reason}`))),
  ];
  return el(
    "tr",
    el("th", service.name),
    el("td", badge(service.state)),
    el("td", service.nodes.join(", ") || "–"),
    el("td", String(service.token || "–")),
    el(
      "td.why",
      el("div", service.reason),
      service.advice && el("div.quiet", prose(service.advice)),
      service.command && el("code", service.command),
      others,
    ),
  );
}

byId("filter").addEventListener("input", () => {
  shown = pageSize;
  showRows();
});
byId("more").addEventListener("click", () => {
  shown = Infinity;
  showRows();
});
