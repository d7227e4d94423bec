"""A CLI that says it has no Postbell tools has failed, however it exits."""

import json

import pytest

ISSUES = "MCP issues detected. Run /mcp list for status."
GEMINI_ENDS = {"type": "result", "status": "success", "stats": {"input_tokens": 5}}


def claude(**servers):
    listed = [{"name": name, "status": status} for name, status in servers.items()]
    return [{"type": "system", "subtype": "init", "mcp_servers": listed}, {"type": "result", "result": "Hello"}]


def gemini_calls(**result):
    call = {"type": "tool_use", "tool_name": "mcp_postbell_done", "tool_id": "t"}
    return [call, {"type": "tool_result", "tool_id": "t", **result}, GEMINI_ENDS]


@pytest.mark.parametrize(
    ("name", "events", "stderr", "exit_code", "reached"),
    [
        ("claude", claude(postbell="failed"), "", 0, False),
        ("claude", claude(postbell="connected", wiki="failed"), "", 0, True),
        ("gemini", [GEMINI_ENDS], ISSUES, 0, False),
        ("gemini", gemini_calls(error={"type": "tool_not_registered"}), ISSUES, 0, False),
        ("gemini", gemini_calls(status="success"), ISSUES, 0, True),
        ("codex", [], "Error: required MCP servers failed to initialize: postbell", 1, False),
    ],
)
def test_a_run_fails_if_postbells_own_server_was_out_of_reach(turn, name, events, stderr, exit_code, reached):
    runtime = turn(name)
    runtime.launch()
    for event in events:
        runtime.read(json.dumps(event))
    result = runtime.finish(exit_code, stderr)
    if reached:
        assert result.error is None
    else:
        assert "Postbell's tools were out of reach" in result.error and result.trouble == "outage"
