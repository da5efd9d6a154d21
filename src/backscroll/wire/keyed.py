"""What Gemini and Bedrock share: an item holds a list of blocks, and a block's key says what it is.

Both want the user and the model to alternate, and all of a turn's results in the one item that follows its calls.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

from backscroll.core.entries import Entry, Part, Path, Role
from backscroll.core.layout import Inserted
from backscroll.jsonio import Json
from backscroll.wire.base import Rendered, Wire
from backscroll.wire.blocks import expect
from backscroll.wire.turns import BRIDGE, OPENER, place_system


class KeyedWire(Wire):
    """The base of the formats whose blocks have no `type`."""

    def message(self, text: str) -> Json:
        return {"role": "user", self.content_key: [self.text_block(text)]}

    def text_block(self, text: str) -> Json:
        return {"text": text}

    def result_items(self, results: list[Json]) -> list[Json]:
        return [{"role": "user", self.content_key: results}]

    def question(self, model: str, text: str, allowance: int) -> Json:
        return self.with_allowance({self.key: [self.message(text)]}, allowance)  # The URL names the model.

    def blocks_in(self, holder: Json, key: str, where: str, path: Path = ()) -> Iterator[tuple[Json, Path]]:
        """The checked blocks under a key, each with its path."""
        for at, block in enumerate(expect(holder.get(key), list, where, (*path, key))):
            yield expect(block, dict, where, (*path, key, at)), (*path, key, at)

    def entry(self, role: Role, parts: list[Part], item: Json) -> Entry:
        """An entry with the results first, then all of the text as one part, then the rest."""
        texts = [part for part in parts if part.kind == "text" and not part.whole]
        others = [part for part in parts if part.kind != "text" or part.whole]
        joined = [Part("text", "\n".join(part.text for part in texts), tuple(part.paths[0] for part in texts))]
        if any(part.kind == "result" for part in parts):
            return Entry(0, "tool", others + joined[: len(texts)], item)
        return Entry(0, role, joined[: len(texts)] + others, item, standing=role == "system")

    @abstractmethod
    def is_result(self, block: Json) -> bool:
        """Whether a block answers a call."""

    @abstractmethod
    def noted_in_result(self, block: Json, text: str) -> Json:
        """A result with a text of ours at its end."""

    def allows_text_beside_results(self, model: str) -> bool:
        return False

    def tidy(self, rendered: list[Rendered], model: str, rendering: int) -> list[Rendered]:
        key, tidied = self.content_key, list[Rendered]()
        if rendering >= 3:
            rendered = place_system(self, rendered)
        for each in filter(None, map(self._without_blanks, rendered)):
            last = tidied[-1] if tidied else None
            if last is None or self._role(last.item) != self._role(each.item) or self._role(each.item) != "user":
                tidied.append(each)
            elif (blocks := self._merged(last.item[key], each, model)) is None:
                tidied += [Rendered(self.model_message(BRIDGE), Inserted("note", BRIDGE)), each]
            else:
                tidied[-1] = Rendered(last.item | {key: blocks}, last.slot, (*last.apart, *each.apart))
        opens_with_user = tidied and self._role(tidied[0].item) == "user"
        return tidied if opens_with_user else [Rendered(self.message(OPENER), Inserted("note", OPENER)), *tidied]

    def _merged(self, blocks: Sequence[Json], later: Rendered, model: str) -> list[Json] | None:
        """The blocks of two neighbours in the user's role as one item, or None if the model must speak between them."""
        added = later.item[self.content_key]
        results = [at for at, block in enumerate(blocks) if self.is_result(block)]
        if not results or any(map(self.is_result, added)) or self.allows_text_beside_results(model):
            return sorted([*blocks, *added], key=lambda block: not self.is_result(block))
        if not isinstance(later.slot, Inserted):
            return None
        last = results[-1]
        return [*blocks[:last], self.noted_in_result(blocks[last], added[0]["text"]), *blocks[last + 1 :]]

    def _without_blanks(self, each: Rendered) -> Rendered | None:
        blocks = each.item[self.content_key]
        filled = [block for block in blocks if not _is_blank(block)]
        if filled and len(filled) == len(blocks):
            return each
        if not filled and self._role(each.item) != "user":
            return None
        return Rendered(each.item | {self.content_key: filled or [self.text_block("(empty)")]}, each.slot)

    def _role(self, item: Json) -> str:
        """Gemini's results may have the role "function" or "tool", or none, and all are the user's turn."""
        return role if (role := item.get("role")) in (self.model_role, "system") else "user"


def _is_blank(block: Json) -> bool:
    return isinstance(text := block.get("text"), str) and len(block) == 1 and not text.strip()
