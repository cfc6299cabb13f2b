// One rule for every button that decides: a click counts only if the button was there, still and
// uncovered, for a second before the pointer went down.

const COOLDOWN_MS = 1000; // longer than the gap in a slow double click
const timers = new WeakMap();
const lastSeen = new WeakMap(); // where each button was at the last look

/** Dims a button and ignores its clicks for a moment. Unlike a disabled one, it keeps the focus. */
export function coolDown(button) {
  button.ariaDisabled = "true";
  lastSeen.delete(button);
  clearTimeout(timers.get(button));
  const wake = () => button.classList.contains("pressed") || (button.ariaDisabled = null);
  timers.set(button, setTimeout(wake, COOLDOWN_MS));
}

/** Makes a button ignore clicks when it is new or has just moved, and during and after `work`. */
export function guardClicks(button, work) {
  button.classList.add("guarded");
  let wasPressedEarly = false;
  button.addEventListener("pointerdown", () => (wasPressedEarly = Boolean(button.ariaDisabled)));
  button.addEventListener("click", async (event) => {
    event.preventDefault();
    const isByPointer = event.detail > 0;
    if (button.ariaDisabled || (isByPointer && wasPressedEarly)) return;
    button.ariaDisabled = "true";
    button.classList.add("pressed");
    try {
      await work();
    } finally {
      button.classList.remove("pressed");
      coolDown(button);
    }
  });
  coolDown(button);
  return button;
}

const top = (element) => Math.round(element.getBoundingClientRect().top);

const guardedButtons = () => [...document.querySelectorAll(".guarded")];

/** Where a button is in the window, and how many toasts, dialogs and the like lie over it. */
function placeOf(button) {
  const box = button.getBoundingClientRect();
  const covers = [...document.querySelectorAll(".overlay")].filter((overlay) => {
    const { left, right, top, bottom } = overlay.getBoundingClientRect();
    return left < box.right && right > box.left && top < box.bottom && bottom > box.top;
  });
  return `${Math.round(box.left)} ${Math.round(box.top)} ${covers.length}`;
}

/** Notes the buttons' places. Calling the result pauses those that were moved or uncovered since. */
export function noteButtons() {
  const before = guardedButtons().map((button) => [button, placeOf(button)]);
  return () => {
    for (const [button, place] of before)
      if (button.isConnected && placeOf(button) !== place) coolDown(button);
  };
}

/** Makes a change to the page, and scrolls so that the card under the pointer or focus stays put. */
export function withoutShifting(change) {
  const held =
    document.querySelector(".request:hover") ?? document.querySelector(".request:focus-within");
  const [at, coolDownMoved] = [held && top(held), noteButtons()];
  change();
  if (held?.isConnected) (held.closest(".thread") ?? window).scrollBy(0, top(held) - at);
  coolDownMoved();
}

// A click that closes a form or removes a row brings other buttons to the pointer.
addEventListener("click", () => setTimeout(noteButtons()), { capture: true });

/** How far an element and all that contain it are scrolled. */
const scrolledBy = (element) => (element ? element.scrollTop + scrolledBy(element.parentElement) : 0);

/** Catches moves that no script made, as when a picture loads. The reader's scrolling is no move. */
function coolDownShifted() {
  for (const button of guardedButtons()) {
    const inWindow = top(button);
    const inPage = inWindow + scrolledBy(button);
    const last = lastSeen.get(button);
    if (last && last.inWindow !== inWindow && Math.abs(last.inPage - inPage) > 1) coolDown(button);
    lastSeen.set(button, { inWindow, inPage });
  }
}
setInterval(coolDownShifted, 200);
addEventListener("pointerdown", coolDownShifted, { capture: true });
