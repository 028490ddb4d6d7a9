"""The parts of an ``images`` run: each is written whole, so that a kill costs one, and all are gathered at the end."""

import dataclasses
import json
import re
import shutil
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from hcs_torch.errors import InputError, counted
from hcs_torch.experiments.images.method.checks import check_copies
from hcs_torch.experiments.images.method.features import PLACE
from hcs_torch.experiments.images.method.quality import FLAGS, LEAST_CLEAR, worst_first
from hcs_torch.experiments.images.method.result import ImagesResult
from hcs_torch.experiments.images.method.wells import summarise_well
from hcs_torch.experiments.images.source import Source, evenly
from hcs_torch.io.image_runs import CELLS
from hcs_torch.io.vignettes import KEYS, PICTURES, write_pictures
from hcs_torch.io.write import write_table
from hcs_torch.ledger import Ledger
from hcs_torch.run.folder import PARTS
from hcs_torch.tables.columns import is_bookkeeping
from hcs_torch.tables.doses import is_dose
from hcs_torch.tables.values import as_numbers

PART_FIELDS = 16  # at least, in whole wells
SHOWN_CELLS, MOST_SHOWN = 20_000, 384  # cells and wells in the report
PLAIN_DOSE = re.compile(r"(dose|concentration)( ?[\[(].*)?|(image[_ ])?metadata[_ ].*", re.IGNORECASE)

Row = dict[str, Any]


@dataclass
class Measured:
    """A field on its way to a part."""

    record: Row
    picture: Row | None = None
    shown: Row | None = None  # its picture and outlines for the report
    ids: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.int64))
    rows: np.ndarray | None = None

    def leave_out(self) -> None:
        """Forget its cells."""
        self.record |= {"used": 0.0, "cells": 0}
        self.ids, self.rows, self.picture = self.ids[:0], None, None


def set_aside(fields: list[Measured], exclude_flaws: bool) -> None:
    """Mark the repeats among the ``fields`` of some whole wells, and take the cells from those that cannot be used."""
    fields, seen = [done for done in fields if not done.record["problem"]], set()
    lit_wells = {done.record["unit"] for done in fields if done.record["cells"] and not done.record["dark"]}
    for done in fields:
        record, identity = done.record, (done.record["unit"], done.record["fingerprint"])
        record["repeated"] = identity in seen and record["cells"] > 0
        seen.add(identity)
        if not exclude_flaws:
            continue
        # A well that is dark throughout may have lost its cells and their haze, unless even the noise is missing.
        if record["empty"] and record["dark"] and (record["uniform"] or record["unit"] in lit_wells):
            record |= {"empty": False, "obscured": True, "used": 0.0}
        if record["repeated"] or record["used"] < LEAST_CLEAR:
            done.leave_out()
        elif record["blurred"]:
            record["blurred_cells"] = record["cells"] / record["used"]
            done.leave_out()


class Parts:
    """The fields ``share`` of ``source``, cut into parts. A part is a list of fields from one plate."""

    def __init__(self, folder: Path, source: Source, share: pd.DataFrame, pictures: bool) -> None:
        self.folder, self.source, self.fields, self.pictures = folder, source, len(share), pictures
        self.all: list[list[int]] = []
        for _, on_plate in share.groupby("plate", sort=False):
            self.all.append([])
            for rows in on_plate.groupby("unit").groups.values():
                if len(self.all[-1]) >= PART_FIELDS:
                    self.all.append([])
                self.all[-1] += rows.tolist()
        for name in (CELLS, PARTS, PICTURES) if pictures else (CELLS, PARTS):
            (folder / name).mkdir(exist_ok=True)

    def to_do(self) -> list[list[int]]:
        """The parts that are not written yet."""
        return [part for part in self.all if not self._path(PARTS, part, "json").exists()]

    def write(self, part: list[int], fields: list[Measured], columns: list[str], plates: list[Row]) -> None:
        """Write a part. Its JSON comes last and at once, so a part that has one is whole."""
        none = np.zeros((0, len(columns)), np.float32)
        rows = np.concatenate([none, *(done.rows for done in fields if done.rows is not None)])
        unit = np.repeat([done.record["unit"] for done in fields], [len(done.ids) for done in fields])
        write_table(self._cells(fields, unit, pd.DataFrame(rows, columns=columns)), self._path(CELLS, part, "parquet"))
        if self.pictures:
            write_pictures([done.picture for done in fields if done.picture], self._path(PICTURES, part, "arrow"))
        wells = self._wells(fields, unit, rows, columns)
        np.savez(
            self._path(PARTS, part, "npz"),
            wells=np.array([list(well.values()) for well in wells], np.float64),
            names=list(wells[0]) if wells else [],
            cells=rows[evenly(range(len(rows)), -(-SHOWN_CELLS * len(fields) // self.fields))],
        )
        self._path(PARTS, part, "shown").write_text(json.dumps([done.shown for done in fields]))
        listed = [done.record | {"part": part[0], "shown": at if done.shown else -1} for at, done in enumerate(fields)]
        record = {"fields": listed, "plates": plates, "columns": columns}
        (self.folder / PARTS / "next").write_text(json.dumps(record))
        (self.folder / PARTS / "next").replace(self._path(PARTS, part, "json"))

    def gather(self, ledger: Ledger) -> ImagesResult:
        """The tables of the whole run, once every part is written."""
        records = [json.loads(self._path(PARTS, part, "json").read_text()) for part in self.all]
        arrays = [dict(np.load(self._path(PARTS, part, "npz"))) for part in self.all]
        listed = pd.DataFrame([row for record in records for row in record["fields"]])
        fields = self._read_fields(listed, ledger)
        plates = pd.DataFrame([row for record in records for row in record["plates"]])
        return ImagesResult(
            wells=self._all_wells([one for one in arrays if len(one["wells"])]),
            fields=fields.reset_index(drop=True),
            plates=plates.drop_duplicates(["plate", "channel"], ignore_index=True),
            sample=pd.DataFrame(np.concatenate([one["cells"] for one in arrays]), columns=records[0]["columns"]),
            shown=self._shown(fields, listed),
            ledger=ledger,
        )

    def _path(self, kind: str, part: list[int], ending: str) -> Path:
        return self.folder / kind / f"part-{part[0]:08}.{ending}"

    def _cells(self, fields: list[Measured], unit: np.ndarray, values: pd.DataFrame) -> pd.DataFrame:
        about = self.source.wells.iloc[unit].reset_index(drop=True).astype("string")
        place = {
            "field": pd.array([done.record["field"] for done in fields for _ in done.ids], "string"),
            "cell": np.concatenate([done.ids for done in fields]).astype(np.int64),
            **{key: values[key] for key in "xy"},
            "on_border": values["on_border"] > 0,
        }
        return pd.concat([about.iloc[:, :2].assign(**place), about.iloc[:, 2:], values.iloc[:, len(PLACE) :]], axis=1)

    def _wells(self, fields: list[Measured], unit: np.ndarray, rows: np.ndarray, columns: list[str]) -> list[Row]:
        markers, wells = [self.source.channels.names[at] for at in self.source.channels.markers], []
        for at, of_well in groupby((done.record for done in fields), itemgetter("unit")):
            records, cells = list(of_well), rows[unit == at]
            used = [record["used"] for record in records if record.get("used")]
            # Dying cells leave the focal plane, so a well that is blurred throughout keeps its count of them.
            blurred = [record["blurred_cells"] for record in records if "blurred_cells" in record]
            if not used and not blurred:
                continue
            # What was left out is taken to hold as many cells as the rest, or a flaw would pass for a loss of cells.
            cells_per_field = len(cells) / sum(used) if used else fmean(blurred)
            imaged = sum(record["imaged"] for record in records)
            counts = {"unit": at, "metadata_fields": len(used), "metadata_measured_cells": len(cells)}
            counts |= {"cells": round(cells_per_field * imaged), "cells_per_field": cells_per_field}
            wells.append(counts | summarise_well(cells, columns, markers, scale=imaged / (sum(used) or np.nan)))
        return wells

    def _read_fields(self, listed: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
        """The fields that could be read; the others go to the ``ledger``."""
        lost = listed[listed["problem"] != ""]
        problems = lost["plate"] + " " + lost["well"] + " field " + lost["field"] + ": " + lost["problem"]
        if len(lost) == len(listed) and not self.source.readable():  # or it is a shard, which its set cannot lack
            shutil.rmtree(self.folder / PARTS)  # there is nothing to carry on from
            raise InputError(f"no field can be read ({problems.iloc[0]}); check the files")
        missing = problems.str.contains("No such file|has no file")
        ledger.leave_out("field", "a file is missing", problems[missing])
        ledger.leave_out("field", "a file cannot be used", problems[~missing])
        flags = dict.fromkeys([*FLAGS[:3], "projected", *FLAGS[3:]], bool)
        columns = [*KEYS, "cells", "mask", "focus", "saturation", *flags, "used", "fingerprint"]
        fields = listed.drop(lost.index).reindex(columns=columns).astype({"cells": int, **flags})
        _note_unused(fields[fields["used"] == 0], ledger)
        check_copies(fields, ledger)
        if fields["projected"].any():
            ledger.note("Stacks of planes were measured on their maximum projection; planes= says otherwise.")
        if "strays" in listed and (strays := int(listed["strays"].sum())):
            ledger.note(
                f"In masks, {counted(strays, 'label')} had stray pixels far from the main piece; they were left out."
            )
        return fields.drop(columns="fingerprint")

    def _shown(self, fields: pd.DataFrame, listed: pd.DataFrame) -> pd.DataFrame:
        """Each well's worst field that has a picture, with that picture."""
        stored = listed.reindex(columns=["part", "shown", "width"])
        shown = worst_first(fields).join(stored).query("shown >= 0").drop_duplicates(["plate", "well"])[:MOST_SHOWN]
        pictures: dict[int, Row] = {}
        for part, rows in shown.groupby("part")["shown"]:
            in_part = json.loads(self._path(PARTS, [part], "shown").read_text())
            pictures |= {row: in_part[at] for row, at in rows.items()}
        columns = {name: [pictures[row][name] for row in shown.index] for name in ("picture", "outlines")}
        return shown.drop(columns=["part", "shown"]).assign(**columns).reset_index(drop=True)

    def _all_wells(self, arrays: list[dict[str, np.ndarray]]) -> pd.DataFrame:
        if not arrays:
            return self.source.wells[:0]
        numbers, layout = np.concatenate([one["wells"] for one in arrays]), self.source.wells
        values = pd.DataFrame(numbers[:, 1:].astype(np.float32), columns=arrays[0]["names"][1:])
        numeric = [name for name in layout if _needs_prefix(name) and np.isfinite(as_numbers(layout[name])[0]).any()]
        about = layout.iloc[numbers[:, 0].astype(int)].rename(columns={name: f"metadata_{name}" for name in numeric})
        counts = {name: values[name].astype(int) for name in ("metadata_fields", "metadata_measured_cells", "cells")}
        return pd.concat([about.reset_index(drop=True), values.assign(**counts)], axis=1)


def _note_unused(unused: pd.DataFrame, ledger: Ledger) -> None:
    for field in unused.itertuples():
        reason = "mostly obscured, blank or unlit"
        if field.repeated or field.blurred:
            reason = "a copy of another in its well" if field.repeated else "out of focus"
        ledger.leave_out("field", reason, [f"{field.plate} {field.well} field {field.field}"])


def _needs_prefix(name: str) -> bool:
    """Whether a program that reads wells.csv might take this column of the layout for a feature."""
    return not is_bookkeeping(name) or (is_dose(name) and not PLAIN_DOSE.fullmatch(name))
