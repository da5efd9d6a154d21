"""These names have moved to core/tools/specs.py."""

from backscroll.core.tools.specs import COMPACT, PIN, SPECS, TOOL_SEARCH, tool_specs

__all__ = ["COMPACT", "PIN", "SPECS", "TOOL_SEARCH", "tool_specs"]
