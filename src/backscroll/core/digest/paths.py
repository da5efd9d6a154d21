"""Tells when two paths name one file, since agents mix absolute and relative ones."""

import posixpath
from collections.abc import Iterable


def file_keys(paths: Iterable[str]) -> dict[str, str]:
    """One key for each file. A relative path takes that of the longer path that it ends, if there is only one."""
    keys: dict[str, str] = {}
    namesakes: dict[str, list[str]] = {}
    plain = {path: posixpath.normpath(path.replace("\\", "/")) for path in paths}
    for path, key in sorted(plain.items(), key=lambda pair: -len(pair[1])):
        known = namesakes.setdefault(posixpath.basename(key), [])
        longer = [other for other in known if other == key or other.endswith(f"/{key}")]
        keys[path] = longer[0] if len(longer) == 1 else key
        if not longer:
            known.append(key)
    return keys
