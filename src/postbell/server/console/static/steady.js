// Keeps the page still where someone is pointing or reading.
window.steady = (() => {
  const ACTS = ":is(button, summary, .button)";
  const SETTLING_MS = 800;
  let touching = false;
  for (const type of ["pointerdown", "pointermove"]) addEventListener(type, (event) => (touching = event.pointerType === "touch"));

  function pointedAt() {
    if (touching) return null;
    return document.querySelector(`#main :is(li, tr):has(${ACTS}):hover, #main ${ACTS}:hover`)?.closest("[id]").id;
  }

  // Whatever could push an element about comes before its end.
  function textUpTo(page, id) {
    const [main, end] = [page.getElementById("main"), page.getElementById(id)];
    if (!main || !end) return null;
    const range = page.createRange();
    range.selectNodeContents(main);
    range.setEndAfter(end);
    const copy = range.cloneContents();
    for (const each of copy.querySelectorAll("#notice, #error, time, form, .count")) each.remove();
    return copy.textContent.replace(/\s+/g, "");
  }

  // Why the page must not be replaced by `html` now, and a test of whether that still holds.
  function hindrance(html) {
    const selecting = () => getSelection().type === "Range" && !document.activeElement.form;
    if (selecting()) return { why: "Updates wait while text is selected.", lasts: selecting };
    const reading = () => document.getElementById("log")?.scrollTop < -4;
    if (reading()) return { why: "Updates wait until you scroll to the end of the output.", lasts: reading };
    const id = pointedAt();
    if (!id || textUpTo(document, id) === textUpTo(new DOMParser().parseFromString(html, "text/html"), id)) return null;
    return { why: "Updates wait until you point elsewhere.", lasts: () => pointedAt() === id };
  }

  const controls = () => [...document.querySelectorAll(`#main ${ACTS}`)];
  function placeOf(control) {
    const { x, y } = control.getBoundingClientRect();
    return `${control.closest("[id]").id} ${control.textContent} ${Math.round(x)} ${Math.round(y)}`;
  }

  // A finger gives no warning, so a control that has just come or moved takes no press for a moment.
  function settle(before) {
    for (const control of controls().filter((each) => !before.has(placeOf(each)))) {
      control.animate({ pointerEvents: ["none", "none"] }, SETTLING_MS);
    }
  }

  // The second half of a double click would land on the request that has taken the first one's place.
  if (document.getElementById("notice")) settle(new Set());

  return { hindrance, settle, places: () => new Set(controls().map(placeOf)) };
})();
