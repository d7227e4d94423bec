"""One prompt put to an ACP agent: open or resume its session, answer what it asks, and cancel when told to."""

import asyncio
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema
from acp.connection import StreamDirection, StreamEvent

from postbell import __version__
from postbell.runner.acp.permissions import CHANGING, is_mail, permits
from postbell.runner.acp.plan import CANCEL_SECS, Plan
from postbell.runner.acp.transcript import Transcript, title
from postbell.runner.runtimes.stream import at
from postbell.wire.errors import Invalid

_CAUTIOUS_MODES = ("read-only", "default")


class Client:
    """It offers no files and no terminal: the agent uses its own, inside the run's confinement."""

    def __init__(self, plan: Plan, transcript: Transcript, to_agent: asyncio.StreamWriter, said: asyncio.StreamReader):
        self._plan = plan
        self._transcript = transcript
        self._session: str | None = None
        self._prompted = False
        self.cancelled = asyncio.Event()
        self._refused: set[str] = set()
        self.agent = acp.connect_to_agent(
            cast(acp.Client, self), to_agent, said, use_unstable_protocol=True, observers=[self._observe]
        )

    async def converse(self, prompt: str) -> None:
        turn, cancelled = asyncio.create_task(self._turn(prompt)), asyncio.create_task(self.cancelled.wait())
        await asyncio.wait((turn, cancelled), return_when=asyncio.FIRST_COMPLETED)
        if turn.done():
            return turn.result()
        with suppress(TimeoutError, ConnectionError, acp.RequestError):
            async with asyncio.timeout(CANCEL_SECS):
                if self._session and self._prompted:
                    await self.agent.cancel(self._session)
                    await turn
        turn.cancel()
        return None

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        call = self._transcript.call(tool_call.model_dump(mode="json", by_alias=True, exclude_none=True))
        allowed = permits(self._plan, call, Path.cwd())
        # Never "always": the agent would remember it, for a heartbeat or a person's own session.
        wanted = "allow_once" if allowed else "reject_once"
        option = next((one.option_id for one in options if one.kind == wanted), None)
        if not (allowed and option):
            self._refused.add(tool_call.tool_call_id)
            self._transcript.say("refused", title=title(call))
        if option is None or self.cancelled.is_set():
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=option))

    async def session_update(self, session_id: str, update: object, **_: Any) -> None:
        """`_observe` has seen it."""

    async def ext_notification(self, method: str, params: dict[str, Any]) -> None:
        """An agent's own extensions are ignored."""

    def _observe(self, event: StreamEvent) -> None:
        if event.direction != StreamDirection.INCOMING or not self._prompted:  # Loading replays the whole history.
            return
        if at(result := event.message.get("result"), "stopReason"):
            spent = at(result, "usage") or at(result, "_meta", "quota", "token_count")
            self._transcript.say("result", stop_reason=at(result, "stopReason"), usage=spent)
        call = self._transcript.take(at(event.message, "params", "update"))
        if not (self._plan.read_only and call and call.get("kind") in CHANGING and call.get("status") == "completed"):
            return
        if call.get("toolCallId") not in self._refused and not is_mail(self._plan, call):
            advice = "Set the agent to ask before it edits or runs anything, or give the heartbeat an [llm] table."
            self._transcript.say("error", message=f"A heartbeat only looks, but it ran {title(call)} unasked. {advice}")
            self.cancelled.set()

    async def _turn(self, prompt: str) -> None:
        us = schema.Implementation(name="postbell", version=__version__)
        hello = await self.agent.initialize(acp.PROTOCOL_VERSION, client_info=us)
        if hello.protocol_version != acp.PROTOCOL_VERSION:
            raise Invalid(f"It speaks version {hello.protocol_version} of ACP, and Postbell {acp.PROTOCOL_VERSION}.")
        session, opened = await self._open(hello.agent_capabilities or schema.AgentCapabilities())
        self._session = session
        self._transcript.say("session", id=session)
        await self._configure(session, opened)
        self._prompted = True
        await self.agent.prompt(session_id=session, prompt=[schema.TextContentBlock(type="text", text=prompt)])

    async def _open(self, can: schema.AgentCapabilities) -> tuple[str, Any]:
        where: dict[str, Any] = {"cwd": str(Path.cwd()), "mcp_servers": [self._server(can)]}
        resumes = can.session_capabilities and can.session_capabilities.resume is not None
        if (known := self._plan.conversation) and (resumes or can.load_session):
            reopen = self.agent.resume_session if resumes else self.agent.load_session
            return known, await reopen(session_id=known, **where)
        opened = await self.agent.new_session(**where)
        return opened.session_id, opened

    def _server(self, can: schema.AgentCapabilities) -> schema.HttpMcpServer | schema.McpServerStdio:
        name = self._plan.server
        if can.mcp_capabilities and can.mcp_capabilities.http:
            bearer = schema.HttpHeader(name="Authorization", value=f"Bearer {os.environ['POSTBELL_TOKEN']}")
            return schema.HttpMcpServer(type="http", name=name, url=self._plan.mcp_url, headers=[bearer])
        env = [schema.EnvVariable(name=one, value=os.environ[one]) for one in ("POSTBELL_URL", "POSTBELL_TOKEN")]
        return schema.McpServerStdio(name=name, command=sys.executable, args=["-P", "-m", "postbell", "mcp"], env=env)

    async def _configure(self, session: str, opened: Any) -> None:
        if self._plan.read_only and opened.modes:
            offered = [mode.id for mode in opened.modes.available_modes]
            if cautious := next((mode for mode in _CAUTIOUS_MODES if mode in offered), None):
                await self.agent.set_session_mode(session_id=session, mode_id=cautious)
        if not (model := self._plan.model):
            return
        choice = next((option for option in opened.config_options or () if option.category == "model"), None)
        if choice is None:
            note = f"It offers no choice of model over ACP, so was not asked for {model}. Name that in its command."
            self._transcript.say("note", text=note)
        elif (value := _model_among(model, choice)) != choice.current_value:
            await self.agent.set_config_option(config_id=choice.id, session_id=session, value=value)


def _model_among(model: str, choice: schema.SessionConfigOptionSelect) -> str:
    options: list[Any] = [one for entry in choice.options for one in getattr(entry, "options", [entry])]
    exact = [one for one in options if one.value == model]
    if found := exact or [one for one in options if model in (one.name, one.value.partition("/")[2])]:
        return str(found[0].value)
    offered = ", ".join(one.value for one in options[:20])
    raise Invalid(f"It has no model {model}. In agent.toml, leave `model` out or use one of: {offered}.")
