// A box for terms, with completion. The server judges the terms; this only cuts the text into them.
import { components } from "./api.js";
import { el, field, fill, muted, textInput } from "./dom.js";

const MAX_SUGGESTIONS = 50;
const LISTED_NAMES = [
  "tensorflow",
  "torch",
  "jax",
  "onnxruntime-gpu",
  "cuda",
  "cudnn",
  "driver",
  "gpu",
  "python",
  "image",
  "instance",
  "module",
  "platform",
];
const FIXED_VALUES = new Map([
  ["os", ["linux", "windows", "wsl"]],
  ["arch", ["x86_64", "aarch64"]],
]);

/** @typedef {{text: string, detail: string}} Suggestion */

/**
 * Terms are parted by spaces. A GPU's name may hold some, with or without quotes.
 * @param {string} text
 */
export function splitTerms(text) {
  /** @type {string[]} */
  const terms = [];
  for (const word of text.replace(/["']/g, "").match(/\S+/g) ?? []) {
    const continues = !/[=<>]/.test(word) && /^gpu=/i.test(terms.at(-1) ?? "");
    terms.push(continues ? `${terms.pop()} ${word}` : word);
  }
  return terms;
}

/** @param {string[]} terms */
export function joinTerms(terms) {
  return terms.map((term) => term.replace(/=(.* .*)/, '="$1"')).join(" ");
}

/** @param {string[]} words */
export function shellWords(words) {
  return words
    .map((word) => (/^[\w=+.,:/@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`))
    .join(" ");
}

/**
 * Where the term that `text` ends in begins.
 * @param {string} text
 */
function startOfLastTerm(text) {
  const gpu = /(?<=^|\s)gpu=("[^"=]*|[^"=]*)$/i.exec(text);
  const nextWord = text.search(/\S*$/);
  // Without quotes, a word after a GPU's name may as well begin the next term.
  const word = text.slice(nextWord).toLowerCase();
  const beginsName = [...LISTED_NAMES, ...FIXED_VALUES.keys()].some((name) =>
    name.startsWith(word),
  );
  return gpu && (gpu[1].startsWith('"') || !beginsName) ? gpu.index : nextWord;
}

/**
 * @param {string} typed
 * @returns {Promise<Suggestion[]>}
 */
async function suggest(typed) {
  const [name, value] = typed.toLowerCase().replaceAll('"', "").split(/==?/);
  if (value === undefined) {
    return [...LISTED_NAMES, ...FIXED_VALUES.keys()]
      .filter((known) => known.startsWith(name))
      .map((known) => ({ text: `${known}=`, detail: "" }));
  }
  // A name that has no listing has no suggestions. Submitting it gives the error.
  const listed =
    FIXED_VALUES.get(name)?.map((each) => ({ name, value: each, detail: "" })) ??
    (name ? await components(name).catch(() => []) : []);
  /** @param {string} text */
  const plain = (text) => text.toLowerCase().replaceAll(" ", "");
  const wanted = plain(value);
  const isVersion = /^\d/.test(listed[0]?.value ?? "") && name !== "image";
  return listed
    .filter((each) =>
      isVersion ? each.value.startsWith(wanted) : plain(each.value).includes(wanted),
    )
    .sort((a, b) => (isVersion || !wanted ? 0 : a.value.length - b.value.length))
    .slice(0, MAX_SUGGESTIONS)
    .map((each) => ({
      text: `${joinTerms([`${each.name}=${each.value}`])} `,
      detail: each.detail,
    }));
}

/**
 * A labelled combobox. The arrow keys choose a suggestion, Enter takes it and Escape closes the list.
 * @param {string} id
 * @param {string} label
 * @param {string[]} terms
 * @param {string} example
 */
export function termsField(id, label, terms, example) {
  const input = textInput(id, joinTerms(terms), example);
  const list = el("ul", {
    id: `${id}-options`,
    class: "options",
    role: "listbox",
    "aria-label": "Suggestions",
    tabindex: -1,
  });
  input.setAttribute("role", "combobox");
  input.setAttribute("aria-autocomplete", "list");
  input.setAttribute("aria-controls", list.id);
  /** @type {Suggestion[]} */
  let suggestions = [];
  let active = -1;
  let turn = 0;
  const beforeCaret = () => input.value.slice(0, input.selectionStart ?? undefined);

  /** @param {Suggestion[]} found */
  function offer(found) {
    turn += 1;
    suggestions = found;
    fill(
      list,
      found.map((each, i) => option(each, i)),
    );
    list.hidden = found.length === 0;
    input.setAttribute("aria-expanded", String(!list.hidden));
    highlight(-1);
  }

  /**
   * @param {Suggestion} suggestion
   * @param {number} index
   */
  function option(suggestion, index) {
    const item = el(
      "li",
      { id: `${id}-option-${index}`, role: "option" },
      el("code", {}, suggestion.text),
      muted(suggestion.detail),
    );
    item.addEventListener("click", () => take(suggestion));
    return item;
  }

  /** @param {number} index */
  function highlight(index) {
    list.children[active]?.removeAttribute("aria-selected");
    active = index;
    list.children[active]?.setAttribute("aria-selected", "true");
    list.children[active]?.scrollIntoView({ block: "nearest" });
    input.setAttribute("aria-activedescendant", list.children[active]?.id ?? "");
  }

  async function refresh() {
    offer([]);
    const asked = turn;
    const text = beforeCaret();
    const found = await suggest(text.slice(startOfLastTerm(text)));
    if (asked === turn) offer(found);
  }

  /** @param {Suggestion} suggestion */
  function take(suggestion) {
    const text = beforeCaret();
    const end = text.length + input.value.slice(text.length).search(/\s|$/);
    input.setRangeText(suggestion.text, startOfLastTerm(text), end, "end");
    if (suggestion.text.endsWith("=")) refresh();
    else offer([]);
  }

  input.addEventListener("input", refresh);
  input.addEventListener("blur", () => offer([]));
  list.addEventListener("mousedown", (event) => event.preventDefault());
  input.addEventListener("keydown", (event) => {
    const count = suggestions.length;
    if (event.key === "ArrowDown" && count === 0) refresh();
    else if (event.key === "ArrowDown") highlight((active + 1) % count);
    else if (event.key === "ArrowUp" && count > 0) highlight((active < 1 ? count : active) - 1);
    else if (event.key === "Enter" && active >= 0) take(suggestions[active]);
    else if (event.key === "Escape" && count > 0) offer([]);
    else {
      if (["Enter", "ArrowLeft", "ArrowRight", "Home", "End"].includes(event.key)) offer([]);
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  });
  offer([]);
  const element = field(label, input, list);
  element.classList.add("terms");
  return { element, terms: () => splitTerms(input.value) };
}
