"""The fixed limits. The ones a user can change are fields of `Policy`."""

KB = 1024
MB = 1024 * KB

PREVIEW_CHARS = 120
INLINE_BYTES = 4 * KB  # a larger value crosses Temporal as a reference
SHOWN_BYTES = 256 * KB  # the same, for a final output and a request's arguments and schema

MAX_INPUT_BYTES = 1536 * KB  # Temporal refuses a payload of 2 MB, and a codec may add to it
MAX_COMMAND_BYTES = 256 * KB
MAX_FILE_BYTES = 50 * MB
MAX_MESSAGE_FILE_BYTES = 64 * MB  # stored files in one message, and in one request to a model
MAX_RESULT_BYTES = 16 * MB
MAX_REPLY_BYTES = 16 * MB  # a model's reply: its content, its HTTP body, or one event of its stream
MAX_STREAM_BYTES = 256 * MB  # a whole stream, whose events wrap each token in some 250 bytes
MAX_STATE_BYTES = 64 * KB
MAX_LISTED_UNDOS = 1000  # in a result within Temporal's history
MAX_NESTING = 64
MAX_PAGE = 500  # items in one page of a list
MAX_CANCEL_REASON_CHARS = 500
MAX_CALLS_PER_REPLY = 128
MAX_CLIENT_TOOLS = 128
MAX_REFUSALS_PER_MINUTE = 100
LOCAL_SECONDS = 3  # then local work runs again as an ordinary activity
MAX_UNREAD = 100  # messages that were sent to a turn
MAX_MESSAGES_PER_MINUTE = 300
MAX_PENDING = 100  # a conversation's background calls and reminders
MAX_UNPROMPTED_TURNS = 20  # in a row, that follow-ups have started
MAX_FOLLOW_UP_CHARS = 10_000
