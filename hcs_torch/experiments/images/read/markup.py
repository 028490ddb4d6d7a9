"""XML from instruments, within the limits."""

from collections.abc import Iterator
from typing import IO, Any
from xml.etree import ElementTree

from hcs_torch.errors import InputError
from hcs_torch.io import limits
from hcs_torch.io.reader.text import refusing

CHUNK = 1 << 16  # bytes


class _Builder(ElementTree.TreeBuilder):
    def __init__(self, where: object) -> None:
        super().__init__()
        self.where, self.depth = where, 0
        self.complete: list[ElementTree.Element] = []

    def doctype(self, *declared: object) -> None:
        raise InputError(f"{self.where} has a DOCTYPE, which instruments do not write; export it again")

    def start(self, tag: Any, attributes: Any) -> ElementTree.Element:
        self.depth += 1
        limits.require_at_most(self.depth, limits.MOST_XML_DEPTH, "levels of XML", self.where, "export it again")
        return super().start(tag, attributes)

    def end(self, tag: str) -> ElementTree.Element:
        self.depth -= 1
        self.complete.append(super().end(tag))
        return self.complete[-1]


def xml_elements(stream: IO[Any], where: object) -> Iterator[ElementTree.Element]:
    """Each element once it is complete, the root last. A DOCTYPE is refused, and any entity with it."""
    parser = ElementTree.XMLParser(target=(builder := _Builder(where)))
    damaged = f"{where} is damaged ({{}}); copy it again, or remove it to go by file names"
    with refusing(damaged, ElementTree.ParseError, LookupError, ValueError):  # the last two for its encoding
        while chunk := stream.read(CHUNK):
            parser.feed(chunk)
            yield from builder.complete
            builder.complete = []
        parser.close()
    yield from builder.complete
