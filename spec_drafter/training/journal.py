"""An append-only record of finished work, from which a killed job goes on."""

import json
import os
from pathlib import Path
from typing import Any

from spec_drafter.errors import SpecDrafterError
from spec_drafter.text.lines import open_output

JOURNAL_FORMAT = 1


class Journal:
    """JSON lines: a header that identifies the job, then one record for each finished item."""

    def __init__(self, path: Path, job: dict[str, Any]) -> None:
        self._path = path
        header = {"format": JOURNAL_FORMAT, **job}
        if not path.exists():
            with open_output(path) as file:
                file.write(_line(header))
        content = path.read_bytes()
        whole = content[: content.rfind(b"\n") + 1]  # a kill may have torn the last line
        found, *self.records = self._parse(whole) or [{}]
        if differing := [key for key in header if found.get(key) != header[key]]:
            raise SpecDrafterError(
                f"{path} belongs to a run with another {differing[0]}; choose a new folder"
            )
        os.truncate(path, len(whole))

    def _parse(self, content: bytes) -> list[Any]:
        records = []
        for number, line in enumerate(content.splitlines(), 1):
            try:
                records.append(json.loads(line))
            except ValueError as error:
                raise SpecDrafterError(
                    f"{self._path}, line {number}: damaged; delete it and the lines after it"
                ) from error
        return records

    def extend(self, records: list[Any]) -> None:
        with self._path.open("ab") as file:
            file.write(b"".join(map(_line, records)))
            file.flush()
            os.fsync(file.fileno())


def _line(record: Any) -> bytes:
    return json.dumps(record, separators=(",", ":")).encode() + b"\n"
