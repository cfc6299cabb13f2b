"""Uses the console's pages as a person does, however slowly they are drawn."""

from contextlib import suppress

from playwright.async_api import Error, expect

# Sets `wasMissed` when a press is on a button that ignores it, or that leaves before the release.
_WATCH = """() => {
  const isWatching = "wasMissed" in window;
  window.wasMissed = false;
  if (isWatching) return;
  const isReady = ({ target }) => Boolean(target.closest("button:not([aria-disabled])"));
  let wasReady;
  document.addEventListener("pointerdown", (event) => {
    [wasReady, window.wasMissed] = [isReady(event), true];
  }, true);
  document.addEventListener("click", (event) => {
    if (event.isTrusted) window.wasMissed = !(isReady(event) && (wasReady || !event.detail));
  }, true);
}"""


async def press(within, name, *, by_keyboard=False):
    """Presses a button, and again if it ignored that because it had only just moved."""
    button = within.get_by_role("button", name=name, exact=True)
    was_missed = True
    while was_missed:
        await button.evaluate(_WATCH, timeout=90_000)
        if by_keyboard:
            await expect(button).to_be_focused()
            await expect(button).to_be_enabled()
            await button.page.keyboard.press("Enter")
        else:
            await button.click()
        was_missed = False
        with suppress(Error):  # the press has led to another page
            was_missed = await button.page.evaluate("window.wasMissed")


async def say(page, text, agent=None):
    """Sends a message in the chat."""
    if agent:
        await page.get_by_label("Agent").select_option(agent)
    box = page.get_by_label("Message", exact=True)
    await box.fill(text)
    await expect(page.get_by_role("button", name="Send", exact=True)).to_be_enabled()
    await box.press("Enter")
    await expect(box).to_be_empty()


def card_of(page, text):
    return page.get_by_role("article").filter(has=page.get_by_role("heading", name=text))


async def middle_of(button):
    box = await button.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
