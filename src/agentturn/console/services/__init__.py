"""The work behind the routes, which the HTTP API and the other protocols share.

Start at `context.py`: its `Console` is the caller, with a client that is confined to their scope.
`start.py` starts a turn for them, `decide.py` sends their decision, and `overview.py` reads a turn.
"""
