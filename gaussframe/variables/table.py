"""Small tables of results, which show as text and as HTML."""

import html
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from gaussframe.errors import InvalidValueError, unknown
from gaussframe.variables.frozen import Frozen, FrozenMap, read_only

SHOWN_ROWS = 40
LIBRARIES = ("pandas", "polars", "pyarrow")


@attrs.frozen(slots=False, eq=False, repr=False, init=False)
class Table(Frozen, Mapping[str, NDArray[Any]]):
    """A read-only mapping of column name to array, with lines of notes shown beneath."""

    _columns: FrozenMap[NDArray[Any]]
    notes: tuple[str, ...]

    def __init__(self, columns: Mapping[str, Any], notes: Iterable[str] = ()) -> None:
        copies = {name: read_only(np.array(column)) for name, column in columns.items()}
        self.__attrs_init__(FrozenMap(copies), tuple(notes))

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._columns:
            raise unknown(name, self._columns, "column")
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def to_frame(self, library: str = "pandas") -> Any:
        """The table as a "pandas", "polars" or "pyarrow" frame."""
        import narwhals as nw

        if library not in LIBRARIES:
            raise unknown(library, LIBRARIES, "dataframe library")
        columns = {name: column.copy() for name, column in self.items()}
        try:
            return nw.from_dict(columns, backend=library).to_native()  # type: ignore[arg-type]
        except ImportError:
            raise InvalidValueError(f"{library} is not installed: pip install {library}") from None

    def _rows(self) -> list[tuple[str, ...]]:
        """The header and cells as text; a long table shows its two ends."""
        columns = []
        for name, column in self.items():
            if len(column) > SHOWN_ROWS:
                half = SHOWN_ROWS // 2
                cells = [*map(_text, column[:half]), "...", *map(_text, column[-half:])]
            else:
                cells = list(map(_text, column))
            columns.append([name, *cells])
        return list(zip(*columns, strict=True))

    def _sides(self) -> list[str]:
        return ["right" if column.dtype.kind in "fiu" else "left" for column in self.values()]

    def __repr__(self) -> str:
        rows = self._rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(
                cell.rjust(width) if side == "right" else cell.ljust(width)
                for cell, width, side in zip(row, widths, self._sides(), strict=True)
            ).rstrip()
            for row in rows
        ]
        return "\n".join([*lines, *self.notes])

    def _repr_html_(self) -> str:
        def line(row: tuple[str, ...], tag: str) -> str:
            cells = (
                f'<{tag} style="text-align:{side}">{_escaped(cell)}</{tag}>'
                for cell, side in zip(row, self._sides(), strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        header, *body = self._rows() or [()]
        return (
            f"<table><thead>{line(header, 'th')}</thead>"
            f"<tbody>{''.join(line(row, 'td') for row in body)}</tbody></table>"
            + "".join(f"<p>{_escaped(note)}</p>" for note in self.notes)
        )


def _text(cell: Any) -> str:
    return f"{cell + 0.0:.5g}" if isinstance(cell, float) else str(cell)


def _escaped(text: str) -> str:
    # Notebooks typeset whatever stands between two dollar signs in one element.
    return html.escape(text).replace("$", "<span>$</span>")
