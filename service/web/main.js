// Shows the view that the URL names. The URL holds all of a view's state, but for logs and secrets.
import { checkView } from "./check.js";
import { diagnoseView } from "./diagnose.js";
import { fill, navigate, stopLoading } from "./dom.js";
import { fleetView } from "./fleet.js";
import { matrixView } from "./matrix.js";
import { needsView } from "./needs.js";
import { sourcesView } from "./sources.js";

const VIEWS = new Map(
  Object.entries({
    "": matrixView,
    check: checkView,
    needs: needsView,
    diagnose: diagnoseView,
    fleet: fleetView,
    sources: sourcesView,
  }),
);

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
// A proxy may serve the page under any folder.
const home = new URL("./", location.href).href;

/** @param {{origin: string, pathname: string}} url */
function viewAt(url) {
  const place = url.origin + url.pathname;
  return place.startsWith(home) ? VIEWS.get(place.slice(home.length)) : undefined;
}

function show() {
  const view = viewAt(location) ?? matrixView;
  stopLoading(main);
  fill(main, view(new URLSearchParams(location.search)));
  document.title = `${main.querySelector("h1")?.textContent} · gpucompat`;
  for (const link of document.querySelectorAll(".masthead nav a")) {
    link.ariaCurrent = link instanceof HTMLAnchorElement && viewAt(link) === view ? "page" : null;
  }
}

addEventListener("popstate", () => {
  const focused = document.activeElement?.id ?? "";
  show();
  (document.getElementById(focused) ?? main).focus({ preventScroll: true });
});

addEventListener("click", (event) => {
  const link = event.target instanceof Element && event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey || !viewAt(link))
    return;
  event.preventDefault();
  if (link.hash) {
    main.focus();
  } else {
    navigate(link.href);
    scrollTo(0, 0);
  }
});

show();
