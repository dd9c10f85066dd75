"""What a reader left out or doubts, told once for each cause."""

import logging

logger = logging.getLogger(__name__)


class Notes:
    """`unit` is what they count, such as "rows"."""

    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._causes: dict[str, tuple[str, int]] = {}

    def add(self, place: str, cause: str) -> None:
        first, count = self._causes.get(cause, (place, 0))
        self._causes[cause] = first, count + 1

    def report(self) -> None:
        for cause, (first, count) in self._causes.items():
            logger.warning("%s: %s; such %s: %d", first, cause, self._unit, count)
