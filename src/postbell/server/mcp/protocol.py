"""The tools on the official SDK, which speaks both generations of the protocol."""

import logging
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from postbell import __version__
from postbell.hub import steering
from postbell.hub.core.capabilities import Caller
from postbell.hub.hub import Hub
from postbell.server.mcp import views
from postbell.server.mcp.tools import Tool, call_tool, offered
from postbell.wire.errors import PostbellError
from postbell.wire.steering import HEADING

_MAX_REQUEST_BYTES = 8 * 1024 * 1024

log = logging.getLogger("postbell.server")


async def serve(hub: Hub, caller: Caller, key: str | None, scope: Any, receive: Any, send: Any) -> None:
    """One server per request. Nothing is kept between two, so any hub can answer and no token outlives its session."""

    async def on_list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_listed(tool) for tool in await offered(hub, caller)])

    async def on_call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        result = await answer(params)
        if mail := await steering.new_mail(hub, caller):
            result.content.append(types.TextContent(type="text", text=f"{HEADING}\n{views.DATA}{views.as_text(mail)}"))
        return result

    async def answer(params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            return _result(await call_tool(hub, caller, key, params.name, params.arguments or {}))
        except PostbellError as error:
            return _result(f"{error.detail} [{error.code}]", failed=True)
        except Exception:
            log.exception("An MCP call failed")
            return _result("The hub hit a bug. Its log has the details. [internal]", failed=True)

    server: Server[Any] = Server(
        "postbell",
        version=__version__,
        on_list_tools=on_list_tools,
        on_call_tool=on_call_tool,
    )
    transport = StreamableHTTPSessionManager(
        server, stateless=True, json_response=True, max_request_body_size=_MAX_REQUEST_BYTES
    )
    async with transport.run():
        await transport.handle_request(scope, receive, send)


def _listed(tool: Tool) -> types.Tool:
    hints = None if tool.operation.writes else types.ToolAnnotations(read_only_hint=True)
    return types.Tool(name=tool.name, description=tool.description, input_schema=tool.schema, annotations=hints)


def _result(text: str, *, failed: bool = False) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=failed)
