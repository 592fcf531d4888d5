"""Making one name for each column out of a header of several rows."""

from collections.abc import Collection, Mapping

from thinkact.tools.sql.files.sheet import Row

Position = tuple[int, int]


def joined_names(header: Mapping[int, Row], after_merges: Collection[Position] = ()) -> list[str]:
    """Put each heading in front of the names under it. `header` has its rows by their index.

    A merged heading stands only in its first cell. It reaches as far as the next heading of its
    own row or a higher one, or a cell in `after_merges`.
    """
    rows = [(index, header[index]) for index in sorted(header)]
    headings = [""] * len(rows)
    names = []
    for column in range(len(rows[0][1])):
        cells = [row[column] for _, row in rows]
        parts: list[str] = []
        for level, (index, _) in enumerate(rows):
            has_names_below = any(cell not in ("", cells[level]) for cell in cells[level + 1 :])
            if any(cells[: level + 1]) or (index, column) in after_merges or not has_names_below:
                headings[level] = cells[level]
            if headings[level] and headings[level] not in parts[-1:]:
                parts.append(headings[level])
            if not has_names_below:
                headings[level] = ""
        names.append(" ".join(parts))
    return names
