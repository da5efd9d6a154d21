import json
import lzma
from pathlib import Path

import pytest

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/sent.json.xz"))


class Release:
    """What record.py wrote for one release."""

    def __init__(self, folder):
        self.folder = folder
        self.conversations = json.loads(self.read("sent.json"))

    @property
    def surface(self):
        """Only the current release has one."""
        return json.loads((self.folder / "surface.json").read_text())

    def read(self, name):
        return lzma.decompress((self.folder / f"{name}.xz").read_bytes())


@pytest.fixture(scope="session", params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return Release(request.param)


@pytest.fixture
def released_store(release, store):
    Path(store).write_bytes(release.read("store.db"))
    return store
