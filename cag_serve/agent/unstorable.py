"""Why an answer is not stored. Each is a counter's label, so none holds a user's text."""

PLANNER_FAILED = "the planner failed"
OUT_OF_TIME = "the plan ran out of time"
TOOL_FAILED = "a tool failed"
TOOL_WITHHELD = "a tool that acts was withheld"
TOOL_NOT_CACHEABLE = "a tool's result is not cacheable"
