"use strict";
// The query browser. Users' text only ever reaches the page through textContent.
const byId = (id) => document.getElementById(id);
const { arms, pair, queries } = JSON.parse(byId("index").textContent);
const TIE = 1e-9;
const DISAGREEMENTS = {
  all: () => true,
  differ: (gap) => Math.abs(gap) > TIE,
  left: (gap) => gap > TIE,
  right: (gap) => gap < -TIE,
  unscored: (gap) => Number.isNaN(gap),
};
let opened = null;

function add(parent, tag, text = "", className = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  element.className = className;
  return element;
}

const sides = () => [Number(byId("left").value), Number(byId("right").value)];
const figure = (score) => (score === null ? "–" : score.toFixed(2));

function gapOf(query) {
  const [left, right] = sides().map((arm) => query.scores[arm]);
  return left === null || right === null ? NaN : left - right;
}

async function unpack(number) {
  const bytes = Uint8Array.from(atob(byId(`query-${number}`).textContent), (c) => c.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

function showArm(parent, name, score, row) {
  const column = add(parent, "div");
  add(column, "h3", name);
  if (!row) return add(column, "p", "This run does not have the query.", "note");
  const facts = [score === null ? row.status : `score ${figure(score)}`];
  for (const key of ["assistant", "terms"]) if (row[key] !== null) facts.push(`${key} ${figure(row[key])}`);
  if (row.context_tokens !== null) facts.push(`${row.context_tokens.toLocaleString("en")} tokens`);
  add(column, "p", facts.join(" · "), "note");
  const parts = { Answer: row.answer, Verdict: row.judge_reason, "Not scored": row.error, Context: row.context };
  for (const [title, text] of Object.entries(parts)) {
    if (!text) continue;
    add(column, "h4", title);
    add(column, title === "Context" ? "pre" : "p", text, "said");
  }
}

async function open(number, button) {
  opened = button;
  byId("list").querySelector("[aria-current]")?.removeAttribute("aria-current");
  button.setAttribute("aria-current", "true");
  const details = await unpack(number);
  if (opened !== button) return;
  const query = queries[number];
  const detail = byId("detail");
  detail.replaceChildren();
  add(detail, "h3", query.question, "said");
  add(detail, "p", `${query.id} · ${query.category} · conversation ${query.conversation}`, "note");
  if (details.gold.length) {
    add(detail, "h4", "Gold");
    add(detail, "p", details.gold.join("\n"), "said");
  }
  const columns = add(detail, "div", "", "sides");
  for (const arm of sides()) showArm(columns, arms[arm], query.scores[arm], details.arms[arm]);
}

function filter() {
  const disagrees = DISAGREEMENTS[byId("disagreement").value];
  const fits = (query, key) => ["", query[key]].includes(byId(key).value);
  const found = queries
    .map((query, number) => ({ query, number, gap: gapOf(query) }))
    .filter(({ query, gap }) => fits(query, "category") && fits(query, "conversation") && disagrees(gap))
    .sort((one, other) => (Math.abs(other.gap) || 0) - (Math.abs(one.gap) || 0));
  const list = document.createDocumentFragment();
  for (const { query, number, gap } of found) {
    const button = add(list, "button");
    const [left, right] = sides();
    add(button, "span", figure(query.scores[left]), gap > TIE ? "higher" : "");
    add(button, "span", figure(query.scores[right]), gap < -TIE ? "higher" : "");
    add(button, "span", query.question || query.id);
    button.addEventListener("click", () => open(number, button));
  }
  opened = null;
  byId("list").replaceChildren(list);
  byId("detail").replaceChildren();
  byId("count").textContent = `${found.length} of ${queries.length} queries, largest gap first: left score, right score, question.`;
  byId("list").firstChild?.click();
}

["left", "right"].forEach((side, position) => {
  arms.forEach((name, arm) => byId(side).add(new Option(name, arm)));
  byId(side).value = pair[position];
});
for (const key of ["category", "conversation"]) {
  const values = [...new Set(queries.map((query) => query[key]))];
  values.sort(new Intl.Collator("en", { numeric: true }).compare);
  for (const value of values) byId(key).add(new Option(value, value));
}
document.querySelector(".filters").addEventListener("change", filter);
filter();
