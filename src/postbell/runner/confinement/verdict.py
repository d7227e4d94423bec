"""What the hub is told confines an agent, for `status` and `doctor`, or why nothing can."""

from collections.abc import Iterable

from postbell.runner.confinement.cell import Mechanism
from postbell.runner.confinement.proof import proven_mechanism
from postbell.wire.errors import Invalid
from postbell.workspace.config import AgentConfig, MainConfig
from postbell.workspace.runtimes import RUNTIMES

Proof = Mechanism | Invalid | None

_MEANS = {
    "namespaces": 'namespaces (confine = "{}")',
    "landlock": 'Landlock (confine = "{}"), as namespaces are not available: the names of hidden files show, and '
    "what a run adds directly to ~ arrives when it ends",
    "seatbelt": 'sandbox-exec (confine = "{}"), which is untested beyond the trial at start-up',
}


def prove(configs: Iterable[AgentConfig]) -> Proof:
    """None if none of these agents needs confining."""
    try:
        return proven_mechanism() if any(map(_needs_confining, configs)) else None
    except Invalid as failure:
        return failure


def verdict(config: AgentConfig, proof: Proof) -> tuple[str | None, str | None]:
    """What confines the agent, or else the problem that keeps it from starting."""
    if not _needs_confining(config):
        return _describe(config, None), None
    return (None, proof.detail) if isinstance(proof, Invalid) else (_describe(config, proof), None)


def _needs_confining(config: AgentConfig) -> bool:
    return config.confine != "none" and (_ticks_run(config) or _turns_run(config))


def _describe(config: AgentConfig, mechanism: Mechanism | None) -> str:
    main, ways = config.main, (config.main, *config.fallback)
    ours = _MEANS[mechanism].format(config.confine) if mechanism else 'nothing, as agent.toml says confine = "none"'
    if any(way.runtime == "codex" for way in ways) and mechanism not in (None, "namespaces"):
        ours += '; Codex\'s own sandbox cannot run inside, so "workspace" replaces it and leaves the network open'
    if _in_gateway(main):
        theirs = "nothing, as its turns run in an OpenClaw Gateway that Postbell does not start"
    elif not _turns_run(config):
        theirs = f"nothing, as Postbell does not start a {main.runtime} agent"
    elif any(map(_in_gateway, config.fallback)):
        return f"{ours}; nothing confines its fallback, which runs in an OpenClaw Gateway"
    else:
        return ours
    return f"{theirs}; for its ticks, {ours}" if _ticks_run(config) else theirs


def _in_gateway(way: MainConfig) -> bool:
    return way.runtime == "openclaw" and "--local" not in way.args


def _turns_run(config: AgentConfig) -> bool:
    traits = RUNTIMES[config.main.runtime]
    return traits.driver is not None and not traits.hands_on


def _ticks_run(config: AgentConfig) -> bool:
    return bool(config.heartbeat and (config.heartbeat.command or config.heartbeat.goal))
