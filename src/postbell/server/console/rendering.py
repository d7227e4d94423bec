"""The templates, and what they may call."""

import functools
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from postbell.server.console import charts, graph, prose, steps, times, verdicts, wording
from postbell.server.console.static_files import static_url
from postbell.wire.digest import STOPPAGES
from postbell.wire.mail import OPEN_STATES, PRIORITIES


def render(template: str, /, **context: Any) -> str:
    return _environment().get_template(template).render(context)


@functools.cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        markdown=prose.markdown, advice=prose.advice, printed=prose.printed, unmarked=prose.unmarked
    )
    environment.filters.update(brief=times.brief, dollars=charts.dollars, phrase=steps.phrase, remark=steps.remark)
    environment.filters.update(reworded=wording.for_the_console)
    environment.globals.update(static_url=static_url, alive=verdicts.alive, work=verdicts.work)
    environment.globals.update(PRIORITIES=PRIORITIES, OPEN_STATES=OPEN_STATES, STOPPAGES=STOPPAGES)
    environment.globals.update(graph=graph.graph, BOX_WIDTH=graph.WIDTH, BOX_HEIGHT=graph.HEIGHT)
    return environment
