"""The folder of labels: pictures beside labelme files, and a record of what was labelled, from where and how."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from edge_export.data.formats.labelme import CLASSES_KEY
from edge_export.data.parsing import parse_json
from edge_export.teacher.stills import Still
from edge_runtime import Detections, EdgeError
from edge_runtime.files import write_atomically
from edge_runtime.images import read_header
from edge_runtime.label_writers import is_draft, labelme_document

RECORD = ".teacher.json"


class LabelFolder:
    """A label file that a person has saved or changed is never written again, and one that they deleted stays away."""

    def __init__(self, path: Path, names: Sequence[str], teacher: str) -> None:
        self.path, self._names = path, list(names)
        self._request = {"names": self._names, "teacher": teacher}
        self.sources: set[str] = set()  # the pictures, videos and cameras that were considered
        self._written: list[str] = []
        self._is_current = True
        if (path / RECORD).exists():
            try:
                record = parse_json((path / RECORD).read_bytes())
                self.sources, self._written = set(record["sources"]), list(record["pictures"])
                self._is_current = record["request"] == self._request
            except (EdgeError, LookupError, TypeError) as error:
                raise EdgeError(f"{path / RECORD} is damaged; delete it, and the labels there are kept") from error

    def drafts(self) -> list[Still]:
        """Return the pictures whose labels nobody has corrected."""
        pictures = (self.path / Path(name).name for name in self._written)
        return [
            Still(path.name, path) for path in pictures if path.exists() and _holds_draft(path.with_suffix(".json"))
        ]

    def is_current(self) -> bool:
        """Whether the drafts were made for these names by this teacher."""
        return self._is_current

    def add(self, stills: Sequence[Still], labels: Sequence[Detections]) -> None:
        """Write each picture with its labels, whose scores are multiples of the cut."""
        self.path.mkdir(parents=True, exist_ok=True)
        taken = {Path(name).stem.lower() for name in (*self._written, *(path.name for path in self.path.iterdir()))}
        try:
            for still, found in zip(stills, labels, strict=True):
                picture = self.path / still.name
                if still.source != picture:
                    stems = (picture.stem if copy == 1 else f"{picture.stem}_{copy}" for copy in count(1))
                    picture = picture.with_stem(next(stem for stem in stems if stem.lower() not in taken))
                    write_atomically(picture, still.content())
                    taken.add(picture.stem.lower())
                    self._written.append(picture.name)
                elif not _holds_draft(picture.with_suffix(".json")):  # corrected while the teacher was at work
                    continue
                marked = replace(found, data={"difficult": found.confidence < 1})
                document = labelme_document(picture.name, *read_header(picture).upright, marked, self._names)
                text = json.dumps(document | {CLASSES_KEY: self._names}, indent=1)
                write_atomically(picture.with_suffix(".json"), text.encode())
        finally:
            self._save_record()

    def finish(self, sources: Sequence[str]) -> None:
        """Record that these sources need no more labelling."""
        self.sources.update(sources)
        self._is_current = True
        self._save_record()

    def _save_record(self) -> None:
        request = self._request if self._is_current else None
        record = {"request": request, "sources": sorted(self.sources), "pictures": self._written}
        write_atomically(self.path / RECORD, json.dumps(record, indent=1).encode())


def _holds_draft(path: Path) -> bool:
    try:
        document = parse_json(path.read_bytes())
    except (EdgeError, OSError):
        return False
    return isinstance(document, dict) and is_draft(document)
