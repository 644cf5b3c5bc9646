// What some software asks of a host, and which package sets each bound.
import { answerCard, commandBox } from "./answer.js";
import { address, call } from "./api.js";
import { capabilities } from "./axes.js";
import { chips, el, form, load, muted, navigate, notice, table } from "./dom.js";
import { joinTerms, shellWords, termsField } from "./terms.js";

const EXAMPLES = [["torch=2.11.0"], ["vllm=0.6.3"], ["tensorflow=2.11.0", "cuda=11.2"]];

/** @type {Map<string, (value: string) => [string, string]>} */
const BOUNDS = new Map([
  ["driver", (value) => ["Driver", `${value} or later`]],
  ["driver_full", (value) => ["Driver, for no limit", `${value} or later`]],
  ["oldest_gpu", (value) => ["Oldest GPU", `compute capability ${value}`]],
  ["newest_gpu", (value) => ["Newest GPU", `compute capability ${value}`]],
  ["glibc", (value) => ["glibc", `${value} or later`]],
]);

/**
 * @param {string} title
 * @param {string[]} headings
 * @param {import("./dom.js").Children[][]} rows
 */
function tableSection(title, headings, rows) {
  return rows.length > 0 && el("section", {}, el("h3", {}, title), table(headings, rows));
}

/** @param {Bound} bound */
function boundRow({ name, value, package: setter, reason }) {
  const [what, limit] = BOUNDS.get(name)?.(value) ?? [name, value];
  return [what, el("b", {}, limit), el("code", {}, setter), reason];
}

/** @param {HostRange} range */
function driverRange(range) {
  // A driver such as 590.0 is the start of its branch.
  const [from, below] = [range.driver_from, range.driver_below].map((driver) =>
    driver.replace(/^(\d+)\.0$/, "R$1"),
  );
  if (!below) return from ? `${from} or later` : "any";
  return from ? `from ${from}, before ${below}` : `before ${below}`;
}

/**
 * @param {HostRange} range
 * @param {Map<string, string>} examples A board of each compute capability.
 */
function rangeRow(range, examples) {
  const gpus = range.compute_capabilities.map((each) => [
    el("span", { class: "capability" }, el("b", {}, each), " ", muted(examples.get(each))),
    " ",
  ]);
  const only = range.data_centre_only && el("span", { class: "tag" }, "data-centre GPUs only");
  return [[...gpus.flat(), only], driverRange(range), range.arch];
}

/** @param {URLSearchParams} query */
export function needsView(query) {
  const terms = query.getAll("terms");
  const software = termsField("terms", "Software", terms, "torch=2.7 vllm");

  /** @param {AbortSignal} signal */
  async function answer(signal) {
    const [reply, kinds] = await Promise.all([
      call("needs", { terms }, { signal }),
      capabilities(),
    ]);
    const examples = new Map(kinds.map(({ label, note }) => [label, note?.split("\n")[1] ?? ""]));
    const ranges = reply.hosts.map((range) => rangeRow(range, examples));
    const command = `gpucompat needs ${shellWords(terms)}`;
    return [
      answerCard({ ...reply, fixes: [] }, [], undefined, [
        reply.verdict === "VERDICT_UNKNOWN" &&
          notice("Not all of it could be judged, so a host may need more than is shown."),
        reply.verdict === "VERDICT_INCOMPATIBLE" && notice("No host runs this software."),
        tableSection(
          "A host must have",
          ["What", "Bound", "Set by", "Beyond it"],
          reply.bounds.map(boundRow),
        ),
        tableSection("Hosts that run it", ["Compute capability", "Driver", "Processor"], ranges),
      ]),
      el("h3", {}, "From the command line"),
      commandBox([command]),
      ranges.length > 0 && el("h3", {}, "For a Kubernetes node affinity"),
      ranges.length > 0 && commandBox([`${command} --format kubernetes`]),
    ];
  }

  return el(
    "div",
    { class: "narrow" },
    el("h1", {}, "What a host needs"),
    el(
      "p",
      { class: "lead" },
      "Name the software. The answer says which drivers and GPUs run it, and what sets each bound.",
    ),
    form(
      "card controls needs",
      () => navigate(address("needs", { terms: software.terms() })),
      software.element,
      el("button", { id: "submit", class: "primary" }, "Show"),
    ),
    terms.length > 0
      ? load(el("div", { class: "result", "aria-live": "polite" }), answer)
      : chips(
          "Examples",
          EXAMPLES.map((each) => ({
            text: joinTerms(each),
            href: address("needs", { terms: each }),
          })),
        ),
  );
}
