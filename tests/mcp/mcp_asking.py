"""A stdio server of the 2025 protocol. Its tool asks a question, and returns the reply to it."""

import json
import sys

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "old", "version": "1"},
    },
    "tools/list": {
        "tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("book", "think")]
    },
}
ROOM = {"type": "object", "properties": {"room": {"type": "string"}}}
GAVE_UP = {"content": [{"type": "text", "text": "Gave up."}]}

asking = None
for line in sys.stdin:
    message = json.loads(line)
    if (method := message.get("method")) is None:
        answer = {"result": {"content": [{"type": "text", "text": json.dumps(message)}]}}
    elif method == "tools/call" and message["params"]["arguments"]["day"] == "never":
        # As a server whose own time-out for the question before this call has passed.
        print(json.dumps({"jsonrpc": "2.0", "id": asking, "result": GAVE_UP}), flush=True)
        answer = {"result": GAVE_UP}
    elif method == "tools/call" and message["params"]["name"] == "think":
        continue  # it is still at work when the client gives up, and may ask at any time
    elif method == "tools/call":
        asking = message["id"]
        params = {"message": "Which room?", "requestedSchema": ROOM}
        answer = {"method": "elicitation/create", "params": params}
    elif method in RESULTS:
        answer = {"result": RESULTS[method]}
    else:
        answer = {"error": {"code": -32601, "message": "Method not found"}}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
