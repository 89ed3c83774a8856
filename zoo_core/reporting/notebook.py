"""Results and reports in a notebook."""

import html
from collections.abc import Callable
from typing import Any, Self

from zoo_core.interfaces.errors import extra
from zoo_core.reporting.formats import html_table
from zoo_core.reporting.sheet import Sheet
from zoo_core.reporting.views import result_parts


class Report(str):
    """The text of a report. A notebook shows it as tables."""

    _sheets: Callable[[], list[Sheet]]
    _records: Callable[[], list[dict[str, object]]]
    _notes: list[str]

    @classmethod
    def of(
        cls,
        text: str,
        sheets: Callable[[], list[Sheet]],
        records: Callable[[], list[dict[str, object]]],
        notes: list[str],
    ) -> Self:
        report = cls(text)
        report._sheets, report._records, report._notes = sheets, records, notes
        return report

    def to_frame(self) -> Any:
        """A pandas data frame with the rows and columns of the report as CSV, unrounded."""
        return extra("pandas", "notebook").DataFrame(self._records())

    def _repr_html_(self) -> str:
        tables = (html_table(sheet, 4) for sheet in self._sheets())
        return "\n".join([*tables, *(f"<p>{html.escape(note)}</p>" for note in self._notes)])

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle or a copy is the text alone."""
        return str, (str(self),)


def result_html(result: dict[str, Any]) -> str:
    title, scores, facts = result_parts(result)
    return html_table(Sheet(title, scores, [f"{what}: {fact}" for what, fact in facts]), 4)
