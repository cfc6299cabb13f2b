"""Names that are stored in Temporal's histories. None may change."""

OPEN = "agentturn.open"
STEP = "agentturn.step"
TOOL = "agentturn.tool"
SETTLE = "agentturn.settle"
DECIDE = "agentturn.decide"
DECIDE_ON_TERMS = "agentturn.decide_on_terms"
ESCALATE = "agentturn.escalate"
RECALL = "agentturn.recall"
FIND = "agentturn.find_request"
RECORD = "agentturn.record"
CLOSE = "agentturn.close"
RECEIVE = "agentturn.receive"
JOIN = "agentturn.join"
READ = "agentturn.read"

DELIVERY_WORKFLOW = "AgentTurnDelivery"
LIST_LAYERS = "agentturn.list_layers"
DELIVER = "agentturn.deliver"
GIVE_UP = "agentturn.give_up"

REPORT_SIGNAL = "agentturn.report"
LATE_RESULT_SIGNAL = "agentturn.late_result"
UNDER_WAY_SIGNAL = "agentturn.under_way"
JOIN_SIGNAL = "agentturn.join"
WAKE_SIGNAL = "agentturn.wake"

LINEAGE = "$lineage"
RESULT_MEMO = "result"
PLAN_MEMO = "plan"
HELD = ("ready", "Held until a `resume` or `step`.")
UNKNOWN_AGENT = "unknown_agent"
SEARCH_ATTRIBUTES = ("AgentTurnAgent", "AgentTurnStatus", "AgentTurnConversation")
