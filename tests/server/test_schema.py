"""Schemathesis throws valid and invalid requests at every route of a real hub."""

import pytest
from hypothesis import HealthCheck, Phase, given, settings

from postbell.wire.jobs import StartJob

QUICK = settings(
    max_examples=6,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=HealthCheck,
    phases=[Phase.generate],
)


@pytest.mark.parametrize("mode", ["positive", "negative"])
def test_no_request_gets_a_server_error_or_an_answer_outside_the_schema(make_hub, mode):
    # Every worker collects this module, and only one or two need this slow import.
    import schemathesis
    from schemathesis import GenerationMode
    from schemathesis.checks import not_a_server_error
    from schemathesis.specs.openapi.checks import (
        content_type_conformance,
        response_schema_conformance,
        status_code_conformance,
    )

    checks = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
    mode = GenerationMode(mode)
    hub = make_hub(rate_limit=0)
    job = hub.owner.jobs.start(StartJob("A job"))
    tokens = {kind: hub.session("owner", kind).token for kind in ("heartbeat", "runner")}
    tokens |= {"main": hub.owner_token, "job": job.token}
    real_ids = {"messages": hub.owner.send("owner", "A task").id, "jobs": job.id}
    tried = set()

    def exercise(operation):
        # Each route says which kinds of session it is for; an admin's main session stands in for the rest.
        kind = operation.definition.raw.get("description", "For main ").split()[1].rstrip(",")

        @QUICK
        @given(operation.as_strategy(generation_mode=mode))
        def check(case):
            if "id" in (case.path_parameters or {}) and operation.label in tried:
                case.path_parameters["id"] = real_ids.get(operation.path.split("/")[2], case.path_parameters["id"])
            if operation.path.endswith(("/wait", "/take", "/watch")) and not isinstance(case.body, list | int):
                case.body = {**(case.body if isinstance(case.body, dict) else {}), "timeout_seconds": 0}
            tried.add(operation.label)
            case.call_and_validate(headers={"Authorization": f"Bearer {tokens[kind]}"}, checks=checks, timeout=30)

        check()

    operations = [
        found.ok() for found in schemathesis.openapi.from_url(f"{hub.url}/schema/openapi.json").get_all_operations()
    ]
    for operation in operations:
        takes_input = len(operation.body) or len(operation.query)
        # Adding a bridge or a bot makes folders or calls out, which random input must not be allowed to do.
        calls_out = operation.label.startswith("POST /v1/bridges") or operation.label == "POST /v1/chats"
        if (mode is GenerationMode.POSITIVE or takes_input) and not calls_out:
            exercise(operation)
    assert len(tried) > 30
    assert hub.owner.audit.verify().ok
