// Everything on the page is built here, from text nodes: nothing is ever parsed as HTML.

export const byId = (id) => document.getElementById(id);

// el("td.quiet", ...) makes an element with classes. Empty children are left out.
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flat().filter(Boolean));
  return element;
}

// prose sets the `commands` in one of Picket's own sentences as code.
export const prose = (text) => text.split(/`(picket [^`]*)`/).map((part, i) => (i % 2 ? el("code", part) : part));

// update replaces only the children that differ, so that selections and focus last.
export function update(parent, children) {
  const wanted = children.filter(Boolean);
  wanted.forEach((child, i) => {
    const old = parent.children[i];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.children.length > wanted.length) parent.lastElementChild.remove();
}

const tones = {
  good: ["up", "running", "in-sync", "ready", "live"],
  bad: ["lost", "fencing", "fenced", "blocked", "down", "absent", "not ready", "stale"],
  idle: ["left", "stopped", "unused"],
};

export const toneOf = (state) => Object.keys(tones).find((tone) => tones[tone].includes(state)) ?? "warn";

export const badge = (state, text = state) => el(`span.badge.${toneOf(state)}`, text);

export function duration(seconds) {
  if (seconds < 0.01) return `${+(seconds * 1000).toFixed(1)}\u00a0ms`;
  if (seconds < 1) return `${Math.round(seconds * 1000)}\u00a0ms`;
  if (seconds < 60) return `${+seconds.toFixed(seconds < 10 ? 2 : 0)}\u00a0s`;
  if (seconds < 7200) return `${+(seconds / 60).toFixed(1)}\u00a0min`;
  return `${+(seconds / 3600).toFixed(1)}\u00a0h`;
}

export const moment = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });
