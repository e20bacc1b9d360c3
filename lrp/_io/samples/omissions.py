"""Count the files and lines that are no samples, for the summary."""

from collections import Counter, defaultdict

from lrp._io.messages import abridged, printable

_SHOWN = 3  # examples of each kind


class Omissions:
    def __init__(self) -> None:
        self.counts = Counter[str]()
        self._examples = defaultdict[str, list[str]](list)

    def add(self, kind: str, where: str) -> None:
        self.counts[kind] += 1
        if self.counts[kind] <= _SHOWN + 1:  # one more tells that the list is cut
            self._examples[kind].append(printable(where))

    def __str__(self) -> str:
        """Return the summary, which is empty if nothing was passed over."""
        lines = [f"{kind}: {self.counts[kind]:,} ({abridged(some, _SHOWN)})" for kind, some in self._examples.items()]
        return "\n  ".join(["Passed over:", *lines]) if lines else ""
