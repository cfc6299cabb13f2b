"""The turns that the runtime starts: background calls, reminders, and the follow-ups they end in.

Read `rows.py` first. `outcome.py` makes a follow-up, `cancelling.py` prevents one, and
`workflows.py` has Temporal do what the rows say.
"""
