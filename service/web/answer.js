// What every answer shows: the verdict, its reasons, the fixes and the sources.
import { address } from "./api.js";
import { button, el, listSection, muted, notice, sourceLink } from "./dom.js";

/** How a stack stands. Each has a symbol and a word of its own, besides its colour. */
export const GRADES = {
  verified: { symbol: "★", word: "verified", meaning: "works, and ran on a real GPU" },
  tested: { symbol: "◆", word: "tested", meaning: "works, as the publisher tested it" },
  derived: { symbol: "✓", word: "derived", meaning: "works, by the rules" },
  conditional: { symbol: "!", word: "limited", meaning: "works on a condition" },
  incompatible: { symbol: "✕", word: "fails", meaning: "is incompatible" },
  unknown: { symbol: "?", word: "unknown", meaning: "a fact is missing" },
};
/** @typedef {keyof typeof GRADES} Grade */

/** @type {Map<string, Grade>} */
const GRADE_OF = new Map([
  ["VERDICT_COMPATIBLE", "derived"],
  ["VERDICT_CONDITIONAL", "conditional"],
  ["VERDICT_INCOMPATIBLE", "incompatible"],
  ["SEVERITY_WARNING", "conditional"],
  ["SEVERITY_ERROR", "incompatible"],
]);
const BASES = new Map([
  ["BASIS_TESTED", "tested by the publisher"],
  ["BASIS_VERIFIED", "verified on hardware"],
]);

/**
 * @param {CheckResponse} answer
 * @returns {Grade}
 */
export function gradeOf(answer) {
  const grade = GRADE_OF.get(answer.verdict) ?? "unknown";
  if (grade !== "derived") return grade;
  const bases = answer.findings.map((finding) => finding.basis);
  if (bases.includes("BASIS_VERIFIED")) return "verified";
  // Publishers test one framework with its libraries and Python, and name no driver or hardware.
  const others = answer.stack.filter(
    (term) => !/^((cuda|cudnn|python|arch)=|os=(?!wsl))/.test(term),
  );
  return bases.includes("BASIS_TESTED") && others.length === 1 ? "tested" : "derived";
}

/** @param {Grade} grade */
export function mark(grade) {
  return el("span", { class: `mark ${grade}`, "aria-hidden": "true" }, GRADES[grade].symbol);
}

/**
 * A symbol with words beside it.
 * @param {Grade} grade
 * @param {import("./dom.js").Children[]} text
 */
export function marked(grade, ...text) {
  return el("span", { class: "marked" }, mark(grade), el("span", {}, ...text));
}

/**
 * "incompatible (cuda-mismatch)", as the command line words it.
 * @param {{verdict: string, cause: string}} answer
 * @param {Grade} [grade]
 */
export function verdictLabel({ verdict, cause }, grade = GRADE_OF.get(verdict) ?? "unknown") {
  return marked(
    grade,
    el("b", {}, verdict.replace("VERDICT_", "").toLowerCase()),
    " ",
    cause && el("span", { class: "cause" }, `(${cause})`),
  );
}

/** @param {string[]} stack */
export function checkAddress(stack) {
  return address("check", { terms: stack });
}

/** @param {string[]} lines */
export function commandBox(lines) {
  const code = el("code", {}, lines.join("\n"));
  const copy = button("Copy", async () => {
    try {
      await navigator.clipboard.writeText(code.textContent ?? "");
      copy.textContent = "Copied";
    } catch {
      // Browsers keep the clipboard from pages that came without TLS.
      getSelection()?.selectAllChildren(code);
      copy.textContent = "Selected";
    }
  });
  return el("div", { class: "commands" }, el("pre", {}, code), copy);
}

/** @param {Finding} finding */
function findingItem({ severity, message, basis, line }) {
  const grade = severity === "SEVERITY_INFO" ? undefined : (GRADE_OF.get(severity) ?? "unknown");
  const remarks = [line > 0 && `line ${line}`, BASES.get(basis)].filter(Boolean);
  return [
    grade ? mark(grade) : el("span", { class: "mark", "aria-hidden": "true" }, "•"),
    el(
      "span",
      {},
      message,
      " ",
      remarks.length > 0 && el("span", { class: "tag" }, remarks.join(", ")),
    ),
  ];
}

/** @param {Fix} fix */
function fixItem(fix) {
  return [
    el(
      "p",
      {},
      fix.summary,
      " ",
      fix.needs_root && el("span", { class: "tag" }, "needs root"),
      " ",
      fix.stack.length > 0 && el("a", { href: checkAddress(fix.stack) }, "Check the result"),
    ),
    fix.commands.length > 0 && commandBox(fix.commands),
  ];
}

/** @param {Citation[]} citations */
export function citationItems(citations) {
  const dates = new Map(citations.map(({ url, date }) => [url, date]));
  return [...dates].map(([url, date]) => [sourceLink(url), " ", date && muted(`read ${date}`)]);
}

/** @param {MatrixInfo | undefined} matrix */
export function matrixNote(matrix) {
  if (!matrix?.revision) return null;
  return el(
    "div",
    { class: "matrix-note" },
    matrix.warning && notice(matrix.warning),
    muted(`Matrix of ${matrix.date}, revision ${matrix.revision}`),
  );
}

/**
 * @param {Answer} answer
 * @param {import("./dom.js").Child[]} more What comes after the fixes.
 * @param {Grade} [grade]
 * @param {import("./dom.js").Child[]} [first] What comes before the reasons.
 */
export function answerCard(answer, more, grade, first = []) {
  const basis = grade && answer.verdict === "VERDICT_COMPATIBLE" && muted(GRADES[grade].word);
  return el(
    "article",
    { class: "answer" },
    el("h2", { class: "verdict" }, verdictLabel(answer, grade), basis),
    first,
    listSection("Reasons", "findings", answer.findings.map(findingItem)),
    listSection("Fixes, cheapest first", "fixes", answer.fixes.map(fixItem)),
    answer.no_fix_reason &&
      el("section", {}, el("h3", {}, "No fix"), el("p", {}, answer.no_fix_reason)),
    more,
    listSection(
      "Sources",
      "citations",
      citationItems(answer.findings.flatMap((each) => each.sources)),
    ),
    matrixNote(answer.matrix),
  );
}

/** @param {CheckResponse} answer */
export function checkCard(answer) {
  const needs = answer.requirements.map(({ name, summary }) => [
    el("code", {}, name),
    el("span", {}, summary),
  ]);
  return answerCard(
    answer,
    [listSection("What you left out must be", "requirements", needs)],
    gradeOf(answer),
  );
}
