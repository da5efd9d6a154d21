"""This has moved to core/tools/catalogue.py."""

from backscroll.core.tools.catalogue import loaded_line

__all__ = ["loaded_line"]
