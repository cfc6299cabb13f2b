"""Checks a page for accessibility with axe-core."""

from tests.support.npm import node_modules


async def serious_findings(page):
    """The serious and critical findings on the page as it is now, each as a line to act on."""
    if not await page.evaluate("'axe' in window"):
        source = (await node_modules() / "axe-core" / "axe.min.js").read_text()
        await page.evaluate(f"() => {{ {source} }}")  # the pages' policy forbids a script tag
    found = await page.evaluate(
        "axe.run({ resultTypes: ['violations'], preload: false }).then((all) => all.violations)"
    )
    return [
        f"{rule['id']} at {node['target'][0]}: {' '.join(node['failureSummary'].split())}"
        for rule in found
        for node in rule["nodes"]
        if node["impact"] in ("serious", "critical")
    ]
