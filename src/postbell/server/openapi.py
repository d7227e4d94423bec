"""The OpenAPI document, made from the route table, and a page that shows it without any script."""

import functools
import inspect
import re
from typing import Any

import msgspec
from jinja2 import Environment, PackageLoader
from litestar import MediaType, Response, get

from postbell import __version__
from postbell.hub.core.capabilities import BY_SESSION_KIND, ONLY_FOR_AUDITORS, granted
from postbell.server import problems
from postbell.server.api import ROUTES
from postbell.server.api.route import Route
from postbell.wire.errors import Problem
from postbell.wire.team import Health

_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A repeat of this request with the same key, within seven days, gets the first answer.",
    "schema": {"type": "string", "maxLength": 255},
}
_BINARY = {"type": "string", "format": "binary"}


@functools.cache
def document() -> dict[str, Any]:
    answers = [route.answer for route in ROUTES if not route.media_types]
    bodies = [route.body for route in ROUTES if route.body not in (None, bytes)]
    kinds = [*dict.fromkeys([Problem, Health, *answers, *bodies])]
    schemas, components = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    schema_of = dict(zip(kinds, schemas, strict=True))
    refused = {"description": "A problem", "content": {problems.MEDIA_TYPE: {"schema": schema_of[Problem]}}}
    healthy = {"description": "OK", "content": {"application/json": {"schema": schema_of[Health]}}}
    when = "Fails when sweeps stop or, without ?only=serving, no alert can get out"
    health = {"summary": when, "security": [], "responses": {"200": healthy, "503": refused}}
    paths: dict[str, dict[str, Any]] = {"/healthz": {"get": health}}
    for route in ROUTES:
        described = _describe(route, schema_of)
        described["responses"] |= {"4XX": refused, "503": refused}
        paths.setdefault(route.path, {})[route.method.lower()] = described
    return {
        "openapi": "3.1.0",
        "info": {"title": "Postbell", "version": __version__},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _describe(route: Route, schema_of: dict[Any, Any]) -> dict[str, Any]:
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string", "minLength": 1}}
        for name in re.findall(r"{(\w+)}", route.path)
    ]
    notes = [f"For {_sessions(route)}."]
    if route.query:
        query = msgspec.json.schema(route.query)["$defs"][route.query.__name__]
        notes.append(query.get("description", ""))
        parameters += [
            {"name": name, "in": "query", "required": name in query["required"], "schema": _without_null(schema)}
            for name, schema in query["properties"].items()
        ]
    answer = {kind: {"schema": _BINARY} for kind in route.media_types}
    described: dict[str, Any] = {
        "operationId": re.sub(r"\W+", "_", f"{route.method.lower()} {route.path.removeprefix('/v1')}").strip("_"),
        "summary": route.summary,
        "description": inspect.cleandoc(" ".join(notes)).strip(),
        "parameters": parameters if route.method == "GET" else [*parameters, _IDEMPOTENCY_KEY],
        "responses": {
            str(route.status): {
                "description": "OK",
                "content": answer or {"application/json": {"schema": schema_of[route.answer]}},
            }
        },
    }
    if route.body is bytes:
        described["requestBody"] = {"content": {"application/octet-stream": {"schema": _BINARY}}}
    elif route.body:
        required = any(field.required for field in msgspec.structs.fields(route.body))
        content = {"application/json": {"schema": schema_of[route.body]}}
        described["requestBody"] = {"required": required, "content": content}
    return described


def _sessions(route: Route) -> str:
    capability = route.operation.capability
    kinds = [kind for kind in BY_SESSION_KIND if capability in granted(kind, admin=True)]
    for_anyone = any(capability in capabilities for capabilities in BY_SESSION_KIND.values())
    whose = " of an admin or auditor" if capability in ONLY_FOR_AUDITORS else " of an admin"
    return f"{', '.join(kinds)} sessions{'' if for_anyone else whose}"


def _without_null(schema: dict[str, Any]) -> dict[str, Any]:
    """A query leaves a parameter out; it has no null."""
    options = [option for option in schema.get("anyOf", [schema]) if option.get("type") != "null"]
    return options[0] if len(options) == 1 else {"anyOf": options}


@get("/schema/openapi.json", sync_to_thread=True)
def openapi_json() -> dict[str, Any]:
    return document()


@get("/schema", sync_to_thread=True)
def openapi_page() -> Response[str]:
    template = Environment(loader=PackageLoader("postbell.server"), autoescape=True).get_template("api.html")
    return Response(template.render(document()), media_type=MediaType.HTML)
