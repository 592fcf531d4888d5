"""Running a recorded query again for a person, who wants all of its rows as a file."""

from dataclasses import dataclass
from pathlib import Path

from langchain_core.tools import ToolException

from thinkact.tools.sql.catalog import QueryFailed, Source
from thinkact.tools.sql.error_messages import explain_error
from thinkact.tools.sql.querying import checked_read


@dataclass(frozen=True, eq=False)
class FullResults:
    source: Source
    seconds: float

    def write(self, query: str, path: Path) -> None:
        """Write .csv or .xlsx, by the suffix. Raises ToolException if the query no longer runs."""
        # The data may have changed, and put a column in doubt.
        checked_read(self.source, query, 1, self.seconds)
        try:
            self.source.export(query, path, self.seconds)
        except QueryFailed as error:
            message = explain_error(str(error), query, self.source.tables, self.seconds)
            raise ToolException(message) from None
