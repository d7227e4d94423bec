import socket

import pytest

from postbell.runner.heartbeat.account import read_account
from postbell.wire.errors import Invalid, PostbellError
from postbell.wire.jobs import EndJob, StartJob
from postbell.wire.runs import Usage
from postbell.workspace.config import LlmConfig, load_agent
from tests.runner.heartbeat.endpoint import SILENCE, calls, completion, says

REPORT = "report", {"key": "disk", "text": "The disk is full"}


def tick(*args):
    from postbell.runner.heartbeat import loop  # Every worker collects this module, and `openai` is slow to import.

    return loop.tick(*args)


@pytest.fixture
def run(beat):
    return lambda folder, **environ: [*tick(load_agent(folder), "Watch the log", beat, environ)][-1]


def test_a_tick_looks_then_reports_and_counts_what_it_spent(endpoint, write_agent, run, li):
    folder = write_agent(
        'watch = ["logs"]\nchecks = {ci = ["echo", "red"]}',
        'system_prompt = "Be terse."\ninput_usd_per_million = 1000\noutput_usd_per_million = 10000',
    )
    (folder / "workspace/logs/app").write_text(f"ok\n{li.token}\nERROR disk full\n")
    endpoint.script = [
        calls(
            ("tail_file", {"path": "logs/app", "lines": "2"}), ("run_check", {"check": "ci"}), reasoning_content="hm"
        ),
        calls(REPORT),
        says("Assessment: disk full\nPlan: look again\nAction: I fixed the disk"),
    ]
    result = run(folder)
    tail, check, note = endpoint.tool_answers()
    assert (tail["text"], check["output"]) == ("[token removed]\nERROR disk full", "red\n")
    assert li.show(note["id"]).body == "The disk is full"
    assert read_account(result.text)[:3] == (
        "disk full",
        "look again",
        f"Reported 'disk' (note {note['id']}, count 1): 'The disk is full'.",
    )
    assert result.usage == Usage(300, 30, 0.6)
    system, _, thought, *_ = endpoint.requests[-1]["messages"]
    assert system["content"].startswith("Be terse.") and thought["reasoning_content"] == "hm"


def test_a_tick_reads_mail_and_jobs_and_moves_no_message(hub, endpoint, write_agent, run, li):
    task, job = hub.owner.send("li", "Ship it", "Today").id, li.jobs.start(StartJob("Build"))
    hub.client(job.token).jobs.end(job.id, EndJob("failed", output="no space"))
    summary = "job_summary", {"id": job.id, "message": "Out of disk"}
    looks = ("inbox", ""), ("show", {"id": task}), ("job_check", {"id": None}), ("job_check", {"id": job.id})
    endpoint.script = [calls(*looks, summary), says("Fine")]
    run(write_agent())
    inbox, message, jobs, one, _ = endpoint.tool_answers()
    assert task in [item["id"] for item in inbox["mail"]] and (message["sender"], message["body"]) == ("owner", "Today")
    assert (jobs["jobs"][0]["status"], one["output"]) == ("failed", "no space")
    assert li.jobs.show(job.id).summary_text == "Out of disk" and hub.delivery(task).state == "pending"


def test_the_key_is_kept_out_of_what_tools_return(endpoint, write_agent, run):
    endpoint.script = [calls(("run_check", {"check": "env"})), says("Fine")]
    run(write_agent('checks = {env = ["echo", "sk-1234567890"]}', 'api_key_env = "KEY"'), KEY="sk-1234567890")
    assert endpoint.tool_answers()[0]["output"] == "[key removed]\n"


@pytest.mark.parametrize(
    "answer",
    [
        calls(("report", {"key": "shop", "text": "URGENT 401 for inherited-hush", "urgent": True})),
        says("Assessment: bad\nReport: [shop] URGENT 401 for inherited-hush"),
    ],
    ids=["called", "written"],
)
def test_an_urgent_finding_reaches_a_person_without_the_keys_in_it(
    hub, endpoint, write_agent, run, monkeypatch, answer
):
    monkeypatch.setenv("SHOP_TOKEN", "inherited-hush")
    endpoint.script = [answer, says("Done")]
    run(write_agent())
    [alert] = hub.owner.alerts().items
    assert alert.kind == "urgent" and "401 for [redacted]" in alert.text


def test_a_refusal_goes_back_to_the_model(endpoint, write_agent, run):
    tries = ("read_file", {"path": "../agent.toml"}), ("run_check", {"check": "ls"}), ("show", {"id": "nope"})
    endpoint.script = [calls(*tries), says("Nothing to see")]
    run(write_agent('watch = ["logs"]\nchecks = {ci = ["true"]}'))
    assert [list(answer) for answer in endpoint.tool_answers()] == [["error"]] * 3


def test_every_way_that_a_model_fails_ends_the_tick_with_its_cause(endpoint, write_agent, run, li):
    folder = write_agent(llm='api_key_env = "KEY"')
    for answer, words in [
        (calls(REPORT, ("report", '{"key": ')), "not JSON"),
        (calls(("report", {"key": "k"})), "lacks the field `text`"),
        (calls(("report", "[1]")), "malformed call"),
        (calls(("done", {"id": "x"})), "No such tool"),
        (calls(("read_file", {"path": "."})), "No such tool"),
        (calls(*[REPORT] * 21), "over 20 tool calls"),
        (says(""), "empty"),
        ((429, {"error": {"message": "Slow down"}}), r"429 \(Slow down\)"),
        ((401, {"error": {"message": "Bad key sk-1234567890"}}), r"Bad key \[key removed\]"),
        ((502, "<html>"), "502"),
        ((200, "<html>"), "malformed chat completion"),
        ((200, {"choices": []}), "malformed chat completion"),
    ]:
        endpoint.script, endpoint.requests = [answer], []
        with pytest.raises(PostbellError, match=words):
            run(folder, KEY="sk-1234567890")
        assert len(endpoint.requests) == 1
    assert not li.inbox().items


def test_a_dead_or_silent_endpoint_ends_the_tick(endpoint, write_agent, run):
    with socket.socket() as deaf, pytest.raises(PostbellError, match=r"No model answered|did not answer"):
        deaf.bind(("127.0.0.1", 0))
        run(write_agent(llm="timeout_secs = 2", url=f"http://127.0.0.1:{deaf.getsockname()[1]}"))
    endpoint.script = [SILENCE]
    with pytest.raises(PostbellError, match="did not answer"):
        run(write_agent(llm="timeout_secs = 0.1"))


def test_a_model_that_never_stops_is_cut_off(endpoint, write_agent, run):
    endpoint.script = [calls(("inbox", {}))]
    assert "max_iterations_per_tick" in run(write_agent("max_iterations_per_tick = 3")).text
    assert len(endpoint.requests) == 3


def test_without_tools_a_model_reports_in_words(endpoint, write_agent, run, li):
    folder = write_agent("enable_tools = false")
    endpoint.script = [says("Assessment: quiet\nReport: None."), says("Assessment: late\nReport: A task is overdue")]
    run(folder)
    assert not li.inbox().items and "tools" not in endpoint.requests[0]
    run(folder)
    assert [item.preview for item in li.inbox().items] == ["A task is overdue"]


def test_findings_in_words_get_a_note_each_however_they_are_reworded(endpoint, write_agent, run, li):
    folder = write_agent("enable_tools = false")
    endpoint.script = [says(f"Report: {words}") for words in ("[disk] Full", "[build] Red", "[disk] Still full")]
    for _ in range(3):
        run(folder)
    findings = [li.show(item.id).report for item in li.inbox().items]
    assert [(found.key, found.count) for found in findings] == [("disk", 2), ("build", 1)]


@pytest.mark.parametrize("steps", [1, 2])
def test_a_finding_written_beside_a_tool_call_is_filed(endpoint, write_agent, run, li, steps):
    endpoint.script = [calls(("inbox", {}), content="Report: The disk is full"), says("Assessment: bad")]
    run(write_agent(f"max_iterations_per_tick = {steps}"))
    assert [item.preview for item in li.inbox().items] == ["The disk is full"]


def test_a_key_goes_only_where_it_was_named_for(endpoint, write_agent, run, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-mine")
    endpoint.script = [says("Fine")]
    run(write_agent(llm='provider = "openai"'), OPENAI_API_KEY="sk-mine")
    run(write_agent(llm='api_key_env = "KEY"'), KEY="sk-named")
    assert endpoint.keys == ["Bearer none", "Bearer sk-named"]
    with pytest.raises(Invalid, match="KEY does not hold a key"):
        run(write_agent(llm='api_key_env = "KEY"'))


def test_a_provider_brings_its_address_and_its_keys_variable():
    from postbell.runner.heartbeat.model import find_provider

    assert find_provider(LlmConfig("m", "deepseek")) == ("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY")
    assert find_provider(LlmConfig("m", "grok", api_key_env="MINE")).api_key_env == "MINE"
    with pytest.raises(Invalid, match="openai, deepseek, kimi, grok, ollama"):
        find_provider(LlmConfig("m", "deepsek"))


def test_a_model_that_takes_tools_only_through_the_responses_api_is_asked_there(endpoint, write_agent, run, li):
    refusal = "Function tools with reasoning_effort are not supported for m in /v1/chat/completions. Use /v1/responses."
    thought = {"type": "reasoning", "id": "rs1", "summary": [], "encrypted_content": "sealed"}
    call = {"type": "function_call", "call_id": "c1", "name": "report", "arguments": '{"key": "a", "text": "Full"}'}
    answer = {"type": "message", "content": [{"type": "output_text", "text": "Assessment: disk full"}]}
    usage = {"input_tokens": 7, "output_tokens": 2}
    answers = [(200, {"output": output, "usage": usage}) for output in ([thought, call], [answer])]
    endpoint.script = [(400, {"error": {"message": refusal}}), *answers]
    result = run(write_agent())
    assert endpoint.paths == ["/v1/chat/completions", "/v1/responses", "/v1/responses"]
    last = endpoint.requests[-1]
    assert last["input"][2:4] == [thought, call] and last["input"][4]["call_id"] == "c1" and last["store"] is False
    assert "report" in [tool["name"] for tool in last["tools"]] and li.search("Full").items
    assert (read_account(result.text).assessment, result.usage) == ("disk full", Usage(14, 4))


@pytest.mark.parametrize("reason", ["length", "content_filter"])
def test_an_unfinished_answer_fails_the_tick_and_is_not_acted_on(endpoint, write_agent, run, li, reason):
    endpoint.script = [completion({"content": "Report: [disk] The disk is not"}, reason)]
    with pytest.raises(Invalid, match=f"did not finish its answer .{reason}"):
        run(write_agent())
    assert li.inbox().items == []


def test_content_in_parts_is_read_without_the_thinking(endpoint, write_agent, run):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Report: [x] hm"}]}
    endpoint.script = [says([thinking, {"type": "text", "text": "Assessment: all "}, {"type": "text", "text": "well"}])]
    assert read_account(run(write_agent()).text)[:3] == ("all well", "", "Nothing reported.")


@pytest.mark.parametrize(
    ("provider", "read", "cut"),
    [("ollama", 4096, True), ("ollama", 900, True), ("ollama", 6500, False), ("", 4095, True), ("", 900, False)],
)
def test_an_answer_to_a_prompt_that_was_cut_fails_the_tick(endpoint, write_agent, beat, provider, read, cut):
    endpoint.script = [completion({"content": "Assessment: fine"}, prompt_tokens=read)]
    ticking = tick(load_agent(write_agent(llm=provider and f'provider = "{provider}"')), "word " * 6000, beat, {})
    if cut:
        with pytest.raises(Invalid, match=f"only {read:,} tokens.*OLLAMA_CONTEXT_LENGTH"):
            list(ticking)
    else:
        assert "fine" in list(ticking)[-1].text
