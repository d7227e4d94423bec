"""Every runtime that an agent.toml may name, and what the rest of Postbell needs to know of it."""

from typing import Literal, NamedTuple


class Caps(NamedTuple):
    """Past these sizes the runtime cuts what it injects."""

    unit: str
    each: int
    total: int
    special: dict[str, int]


class Traits(NamedTuple):
    driver: str | None
    """Its `module:Class` in `runner/runtimes/`. With None, nothing is started: the agent waits for its own rings."""
    settings: tuple[str, ...] = ()
    """The keys of [main] that it reads, beyond those that every runtime does."""
    has_model: bool = False
    """It can pursue a heartbeat's goal, and its verbs are MCP tools."""
    runs_jobs: bool = False
    hands_on: bool = False
    """Its run ends before the agent has had time to act."""
    skills: str | None = None
    """The folder of a workspace in which it looks for skills."""
    injects: tuple[tuple[str, ...], ...] = ()
    """It puts one group of files in the model's context by itself: the first of which any exists."""
    import_sign: str | None = None
    """Written before a path, this makes an injected file include another."""
    listed_in: tuple[str, ...] = ()
    """JSON files whose `instructions` name more files to inject."""
    caps: Caps | None = None
    next_step: str | None = None
    """What `agent add` advises. It may name {command}, {name} and {workspace}."""
    reports: Literal["cost", "tokens", "nothing"] = "cost"
    """The most that it can say of what a run used."""
    billed_by: tuple[str, ...] = ()
    """Variables that it prefers to its sign-in, strongest first."""


_CLI = ("program", "args", "bypass_permissions")

RUNTIMES = {
    "command": Traits(
        "command:Command",
        ("command",),
        next_step="It runs `{command}` in its workspace. Write that, or edit agent.toml.",
    ),
    "claude": Traits(
        "claude:Claude",
        _CLI,
        has_model=True,
        runs_jobs=True,
        billed_by=(
            *(f"CLAUDE_CODE_USE_{cloud}" for cloud in ("BEDROCK", "VERTEX", "FOUNDRY")),
            *("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"),
        ),
        skills=".claude/skills",
        injects=(("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"), ("AGENTS.md",)),
        import_sign="@",
    ),
    "codex": Traits(
        "codex:Codex",
        _CLI,
        has_model=True,
        runs_jobs=True,
        skills=".agents/skills",
        reports="tokens",
        billed_by=("CODEX_API_KEY",),
        injects=(("AGENTS.override.md",), ("AGENTS.md",)),
        caps=Caps("bytes", 32_768, 32_768, {}),
    ),
    "gemini": Traits(
        "gemini:Gemini",
        _CLI,
        has_model=True,
        runs_jobs=True,
        reports="tokens",
        skills=".gemini/skills",
        injects=(("GEMINI.md",),),
        import_sign="@./",
    ),
    "opencode": Traits(
        "opencode:Opencode",
        _CLI,
        has_model=True,
        runs_jobs=True,
        skills=".agents/skills",
        injects=(("AGENTS.md",), ("CLAUDE.md",)),
        listed_in=("opencode.json", "opencode.jsonc"),
    ),
    "openclaw": Traits(
        "openclaw:OpenClaw",
        (*_CLI, "openclaw_agent"),
        has_model=True,
        skills="skills",
        injects=(("AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md", "MEMORY.md", "BOOTSTRAP.md"),),
        caps=Caps("characters", 20_000, 60_000, {"USER.md": 4_000}),
        next_step="OpenClaw must know it too: run `openclaw agents add {name} --workspace {workspace} "
        "--non-interactive`, or name an agent that it has in `main.openclaw_agent`.",
    ),
    "acp": Traits("acp:Acp", ("command", "bypass_permissions"), has_model=True, injects=(("AGENTS.md",),)),
    "webhook": Traits(
        "webhook:Webhook",
        ("url", "secret", "secret_env"),
        hands_on=True,
        reports="nothing",
        next_step="Its calls are signed with the new `secret` in agent.toml.",
    ),
    "check": Traits("check:Check", ("command",)),
    "listen": Traits(
        None,
        reports="nothing",
        next_step="Nothing is started for it: it calls `postbell wait` itself. To change that, edit agent.toml.",
    ),
}
