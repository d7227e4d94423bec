"""How to point each real agent CLI at the scripted model, the way its own documentation says to use a proxy."""

import json
from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Program:
    """`point_at(url, home)` writes the user's settings and gives the variables to set.

    `write(path)` is the tool call that makes a file, and `history` is where in the home its conversations are.
    """

    model: str
    point_at: Callable
    write: Callable
    history: str


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def claude(url, home):
    quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
    return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "scripted"} | dict.fromkeys(quiet, "1")


def codex(url, home):
    save(
        home / ".codex/config.toml",
        f"""
        model_provider = "scripted"
        check_for_update_on_startup = false
        analytics.enabled = false
        model_providers.scripted = {{ name = "Scripted", base_url = "{url}/v1", env_key = "CODEX_API_KEY" }}
        """,
    )
    return {"CODEX_API_KEY": "scripted"}


def gemini(url, home):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    }
    save(home / ".gemini/settings.json", settings)
    return {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "scripted"}


def opencode(url, home):
    save(home / ".config/opencode/opencode.json", {"provider": {"deepseek": {"options": {"baseURL": f"{url}/v1"}}}})
    return {"DEEPSEEK_API_KEY": "scripted", "OPENCODE_DISABLE_AUTOUPDATE": "1", "OPENCODE_DISABLE_MODELS_FETCH": "1"}


def openclaw(url, home):
    model = {"id": "deepseek-chat", "name": "Scripted", "cost": {"input": 1, "output": 2}}
    provider = {"baseUrl": f"{url}/v1", "apiKey": "scripted", "api": "openai-completions", "models": [model]}
    settings = {
        "models": {"providers": {"scripted": provider}},
        "gateway": {"mode": "local", "auth": {"mode": "token", "token": "scripted-gateway"}},
        "update": {"checkOnStart": False},
    }
    save(home / ".openclaw/openclaw.json", settings)
    return {}


def qwen(url, home):
    settings = {
        "security": {"auth": {"selectedType": "openai"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
        "tools": {"toolSearch": {"enabled": False}},  # The scripted model cannot search for a tool.
    }
    save(home / ".qwen/settings.json", settings)
    model = {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "scripted", "OPENAI_MODEL": "scripted"}
    return model | {"QWEN_CODE_LEGACY_MCP_BLOCKING": "1"}


def writer(tool, key):
    return lambda path: (tool, {key: str(path), "content": "written"})


def shell_writer(path):
    return "exec_command", {"cmd": f"echo written > {path}"}


PROGRAMS = {
    "claude": Program("claude-sonnet-4-6", claude, writer("Write", "file_path"), ".claude/projects"),
    "codex": Program("gpt-5.4", codex, shell_writer, ".codex/sessions"),
    "gemini": Program("gemini-2.5-pro", gemini, writer("write_file", "file_path"), ".gemini/tmp"),
    "opencode": Program("deepseek-v4-pro", opencode, writer("write", "filePath"), ".local/share/opencode"),
    # Given a provider that it knows by name, OpenClaw first tries to download that provider's plugin.
    "openclaw": Program("scripted/deepseek-chat", openclaw, writer("write", "path"), ".openclaw/agents/li/agent"),
}
ONLY_OVER_ACP = {"qwen": Program("scripted", qwen, writer("write_file", "file_path"), ".qwen/projects")}
