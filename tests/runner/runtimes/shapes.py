"""What the agent CLIs print when a run goes wrong, cut down to the fields that matter."""

import json
import shlex

USAGE = {"input_tokens": 100, "output_tokens": 10}


def opened(conversation):
    return {"type": "system", "subtype": "init", "session_id": conversation}


def failed(said, status=None, **more):
    return {
        "type": "result",
        "subtype": "success",
        "is_error": True,
        "api_error_status": status,
        "result": said,
        **more,
    }


def answered(said="Finished."):
    return {"type": "result", "subtype": "success", "is_error": False, "result": said, "usage": USAGE}


def limit(resets_at, status="rejected", **more):
    return {"type": "rate_limit_event", "rate_limit_info": {"status": status, "resetsAt": resets_at, **more}}


def codex_failed(said):
    return {"type": "turn.failed", "error": {"message": said}}


def gemini_failed(said):
    return {"type": "result", "status": "error", "error": {"message": said}}


def opencode_failed(said, status):
    return {"type": "error", "error": {"name": "APIError", "data": {"message": said, "statusCode": status}}}


def prints(*events):
    return "".join(f"printf '%s\\n' {shlex.quote(json.dumps(event))}; " for event in events)


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o700)
    return path


LIMITED = failed("You've hit your 5-hour limit · resets 11:22pm (UTC)", 429, api_error="usage_limit_reached")
NOT_LOGGED_IN = failed("Not logged in · Please run /login", api_error="no_credential")
OVERFLOW = failed("Prompt is too long", 400, api_error="prompt_too_long")
REFUSED = failed("API Error: 400 messages.7: something new", 400)
EMPTY = {"type": "result", "subtype": "success", "is_error": False, "result": ""}
GONE = {"type": "result", "subtype": "error_during_execution", "is_error": True, "errors": ["No conversation found"]}
TURN_CAP = {
    "type": "result",
    "subtype": "error_max_turns",
    "is_error": True,
    "errors": ["Reached maximum number of turns (2)"],
}
