"""The variables that tell a program where its models are, and how to point them at the proxy."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from urllib.parse import urlsplit

# Each provider's own base URL, and the variables that replace it: its SDK's first, then LangChain's and LiteLLM's.
PROVIDERS = {
    "https://api.openai.com/v1": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "https://api.anthropic.com": ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
    "https://generativelanguage.googleapis.com": ("GOOGLE_GEMINI_BASE_URL",),
    "http://127.0.0.1:11434": ("OLLAMA_HOST", "OLLAMA_API_BASE"),
}
_ASSIGNMENT = re.compile(r"^[ \t]*(?:export\s+)?(\w+)[ \t]*=[ \t]*['\"]?[^\s'\"#]", re.MULTILINE)


def upstreams(environment: Mapping[str, str], loaded_later: Collection[str] = ()) -> dict[str, str]:
    """The variables to redirect, each with the base URL that it stands for now.

    No request may end up elsewhere than it would have. Programs differ in which of a provider's variables they prefer,
    so if one is set, the others stay unset. `loaded_later` names variables that the program may set for itself.
    """
    found: dict[str, str] = {}
    for own, names in PROVIDERS.items():
        if given := {name: environment[name].strip() for name in names if environment.get(name, "").strip()}:
            found |= given
        elif not any(name in loaded_later for name in names):
            found |= dict.fromkeys(names, own)
    if (host := found.get("OLLAMA_HOST")) and "://" not in host:  # Ollama lets the scheme, name and port be left out.
        address, slash, path = re.sub("^:(?!:)", "127.0.0.1:", host).partition("/")
        address = f"[{address}]" if address.count(":") > 1 and "[" not in address else address
        found["OLLAMA_HOST"] = f"http://{address}{'' if re.search(r':[0-9]+$', address) else ':11434'}{slash}{path}"
    return found


def set_in(dotenv: Path) -> list[str]:
    """Those of our variables that a .env file sets. A program that loads it keeps any value that it was given."""
    text = dotenv.read_text("utf-8-sig", "replace") if dotenv.is_file() else ""
    return [name for name in _ASSIGNMENT.findall(text) if any(name in names for names in PROVIDERS.values())]


def without_credential(url: str) -> str:
    return (parts := urlsplit(url))._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def moved(url: str, proxy: str) -> str:
    """The same URL at the proxy. Its path and any credential stay, so the program asks exactly what it asked before."""
    user, at, _ = (parts := urlsplit(url)).netloc.rpartition("@")
    return parts._replace(scheme="http", netloc=f"{user}{at}{urlsplit(proxy).netloc}").geturl()


def past_web_proxy(environment: Mapping[str, str], host: str) -> dict[str, str]:
    """The variables that keep a program from sending its requests for `host` to a web proxy, if it has one."""
    if not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in environment):
        return {}
    listed = environment.get("no_proxy") or environment.get("NO_PROXY")
    if listed == "*":
        return {}
    return dict.fromkeys(("no_proxy", "NO_PROXY"), f"{listed},{host}" if listed else host)
