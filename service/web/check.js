// The check form.
import { checkAddress, checkCard, commandBox } from "./answer.js";
import { address, call } from "./api.js";
import { chips, el, field, form, load, navigate, textInput } from "./dom.js";
import { joinTerms, shellWords, termsField } from "./terms.js";

const EXAMPLES = [
  ["tensorflow=2.3.0", "cuda=10.0", "instance=ml.p2.xlarge"],
  ["torch=2.1.0+cu118", "gpu=RTX 5090"],
  ["tensorflow=2.11.0", "cuda=11.2"],
];

/** @param {URLSearchParams} query */
export function checkView(query) {
  const terms = query.getAll("terms");
  const keep = query.getAll("keep");
  const stack = termsField("terms", "Stack", terms, "torch=2.7 gpu=T4 driver=535");
  const kept = textInput("keep", keep.join(" "), "driver gpu");
  const submit = () =>
    navigate(address("check", { terms: stack.terms(), keep: kept.value.split(/[\s,]+/) }));

  /** @param {AbortSignal} signal */
  async function answer(signal) {
    const reply = await call("check", { terms, keep }, { signal });
    const words = [...reply.stack, ...keep.flatMap((name) => ["--keep", name])];
    return [
      checkCard(reply),
      el("h3", {}, "From the command line"),
      commandBox([`gpucompat check ${shellWords(words)}`]),
    ];
  }

  return el(
    "div",
    { class: "narrow" },
    el("h1", {}, "Check a stack"),
    el(
      "p",
      { class: "lead" },
      "Name the parts that you know. The answer says what the rest must be.",
    ),
    form(
      "card controls check",
      submit,
      stack.element,
      field("No fix may change", kept),
      el("button", { id: "submit", class: "primary" }, "Check"),
    ),
    terms.length > 0
      ? load(el("div", { class: "result", "aria-live": "polite" }), answer)
      : chips(
          "Examples",
          EXAMPLES.map((example) => ({ text: joinTerms(example), href: checkAddress(example) })),
        ),
  );
}
