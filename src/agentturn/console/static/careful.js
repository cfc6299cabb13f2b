// Keeps a click from landing on something that its maker has not seen.

const REST_MS = 1000; // longer than the gap in a slow double click
const timers = new WeakMap();

/** Dims a button and ignores its clicks for a moment. Unlike a disabled one, it keeps the focus. */
export function rest(button) {
  button.ariaDisabled = "true";
  clearTimeout(timers.get(button));
  const wake = () => button.classList.contains("pressed") || (button.ariaDisabled = null);
  timers.set(button, setTimeout(wake, REST_MS));
}

/** Makes a button ignore clicks when it is new or has just moved, and during and after `work`. */
export function careful(button, work) {
  button.classList.add("careful");
  button.addEventListener("click", async (event) => {
    event.preventDefault();
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    button.classList.add("pressed");
    try {
      await work();
    } finally {
      button.classList.remove("pressed");
      rest(button);
    }
  });
  rest(button);
  return button;
}

const top = (element) => Math.round(element.getBoundingClientRect().top);

/** Notes where the cards' buttons are. The result rests those that have moved since. */
function noteButtons() {
  const before = [...document.querySelectorAll(".request .careful")].map((one) => [one, top(one)]);
  return () => {
    for (const [button, at] of before) if (button.isConnected && top(button) !== at) rest(button);
  };
}

/** Makes a change to the page, and scrolls so that the card under the pointer or focus stays put. */
export function steadily(change) {
  const held =
    document.querySelector(".request:hover") ?? document.querySelector(".request:focus-within");
  const [at, restMoved] = [held && top(held), noteButtons()];
  change();
  if (held?.isConnected) (held.closest(".thread") ?? window).scrollBy(0, top(held) - at);
  restMoved();
}

// A click that closes a form or removes a row brings other buttons to the pointer.
addEventListener("click", () => setTimeout(noteButtons()), { capture: true });
