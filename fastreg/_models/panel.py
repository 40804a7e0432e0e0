"""Lags and leads: columns that are found by each row's unit and time, before any row is dropped."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np

from fastreg._backends.side_by_side import in_slices
from fastreg._base import thresholds
from fastreg._base.types import Array
from fastreg._formula.expressions import Shift
from fastreg._formula.variables import VARIABLE, Variable
from fastreg._inputs.batch import Batch, Grouped, collected
from fastreg._inputs.columns import CATEGORY
from fastreg._inputs.source import Source
from fastreg._levels.calendars import CALENDAR, Calendar, calendar_of, places_in_time
from fastreg._levels.levels import gathered
from fastreg._levels.lookup import Lookup
from fastreg._storage.codec import INTEGER, NAMES, TEXT, many, record, row
from fastreg._tables.data import ONE_READ, Access, Data


class Panel(NamedTuple):
    time: Grouped
    unit: Grouped  # It is empty for a single series.
    keys: list[Variable]  # The columns of those two.
    lagged: list[Variable]
    shifts: tuple[Shift, ...]
    calendar: Calendar | None = None  # The fit settles it.
    step: Calendar | None = None  # as it was asked for

    def stored(self, variables: list[Variable]) -> list[Variable]:
        """Return the columns of the table that these variables are, or are made from."""
        own, shifts = self.divided(variables)
        names = {shift.column for shift in shifts}
        lagged = [each for each in self.lagged if each.name in names]
        return list({each.use: each for each in [*lagged, *own]}.values())

    def divided(self, variables: list[Variable]) -> tuple[list[Variable], list[Shift]]:
        """Return the variables that each batch must have, and the shifts that make the others."""
        by_name = {shift.name: shift for shift in self.shifts}
        shifts = [by_name[each.name] for each in variables if each.name in by_name]
        own = [each for each in variables if each.name not in by_name]
        if shifts:
            own = list({each.use: each for each in [*self.keys, *own]}.values())
        return own, shifts


def _has_its_columns(panel: Panel) -> bool:
    lagged = {each.name for each in panel.lagged if each.kind != CATEGORY}
    has_keys = {*panel.time, *panel.unit} == {each.name for each in panel.keys}
    return bool(panel.time) and has_keys and {shift.column for shift in panel.shifts} == lagged


PANEL = record(
    Panel,
    time=many(TEXT, "time columns", tuple),
    unit=NAMES,
    keys=many(VARIABLE),
    lagged=many(VARIABLE),
    shifts=many(row(Shift, TEXT, INTEGER), into=tuple),
    calendar=CALENDAR,
).where(_has_its_columns)


class _Grid:
    """It gives each unit and period a slot. The last slot stands for every gap."""

    def __init__(self, panel: Panel, rows: Batch) -> None:
        assert panel.calendar is not None
        self.names = [panel.unit, panel.time]
        rows = rows.grouped_by(self.names)
        self.lookups = [Lookup(rows.levels[names].columns) for names in self.names]
        times = rows.levels[panel.time].columns
        self.places, self.period = places_in_time(panel.calendar, times, rows.backend)
        self.span = int(self.places.max()) + 1
        self.size = self.lookups[0].size * self.span
        self.taken: Array | None = None
        if self.size > thresholds.MOST_SLOTS * rows.n_rows:
            self.taken = np.unique(self.slots(rows, [0])[0])
            self.size = len(self.taken)

    def slots(self, batch: Batch, lags: list[int]) -> list[Array]:
        """Return, for each lag, the slot that lies so many periods before each row."""
        batch = batch.grouped_by(self.names)
        units, times = (batch.levels[names] for names in self.names)
        starts = self.lookups[0].find(units.columns) * np.int64(self.span)
        places = self.places[self.lookups[1].find(times.columns)]
        moves = [max(min(lag * self.period, self.span), -self.span) for lag in lags]
        # A time that leaves the grid is sent past its end, whatever its unit.
        beyond = self.lookups[0].size * self.span
        tables = [
            np.where((move <= places) & (places < self.span + move), places - move, beyond)
            for move in moves
        ]
        found = [np.empty(batch.n_rows, np.int64) for _ in lags]
        unit_codes = units.codes
        time_codes = times.codes

        def fill(rows: slice) -> None:
            first = starts.take(unit_codes[rows])
            codes = time_codes[rows].astype(np.intp)
            for table, slots in zip(tables, found, strict=True):
                keys = first + table.take(codes)
                if self.taken is None:
                    np.minimum(keys, self.size, out=slots[rows])
                else:
                    near = np.searchsorted(self.taken, keys).clip(max=self.size - 1)
                    slots[rows] = np.where(self.taken[near] == keys, near, self.size)

        in_slices(fill, batch.n_rows, batch.backend.threads)
        return found

    def filled(self, slots: Array) -> Array:
        is_filled = np.zeros(self.size + 1, bool)
        is_filled[slots] = True
        return is_filled

    def refuse_repeats(self, rows: Batch, slots: Array) -> None:
        row = int((np.bincount(slots)[slots] > 1).argmax())
        rows = rows.grouped_by(self.names)
        unit, time = (
            rows.levels[names].name(rows.levels[names].codes[row]) for names in self.names
        )
        if self.names[0]:
            raise ValueError(
                f"the unit {unit!r} has two rows at the time {time!r}, or in its period, so it has "
                "no lags"
            )
        raise ValueError(f"two rows have the time {time!r}, so there are no lags; give unit=")


class History(NamedTuple):
    """The lagged columns, with their values in the slots of a grid."""

    grid: _Grid | None  # It is None if no row has both a unit and a time.
    shifts: list[Shift]
    values: dict[str, Array]
    is_filled: dict[str, Array]

    def attached(self, batch: Batch) -> Batch:
        """Return the rows that have every lag, with those as columns."""
        numbers = dict(batch.numbers)
        if not (self.grid and batch.n_rows):
            numbers |= {shift.name: np.empty(0) for shift in self.shifts}
            return batch._replace(numbers=numbers)
        threads = batch.backend.threads
        slots = self.grid.slots(batch, [shift.periods for shift in self.shifts])
        is_complete = np.ones(batch.n_rows, bool)
        missing = Counter(batch.missing)
        for shift, own in zip(self.shifts, slots, strict=True):
            is_filled = gathered(self.is_filled[shift.column], own, threads)
            missing[shift.name] = batch.n_rows - int(np.count_nonzero(is_filled))
            is_complete &= is_filled
            numbers[shift.name] = gathered(self.values[shift.column], own, threads)
            if batch.picked is not None:  # It must lie as the other columns do.
                stored = np.zeros(batch.picked[-1] + 1, numbers[shift.name].dtype)
                stored[batch.picked] = numbers[shift.name]
                numbers[shift.name] = stored
        complete = batch._replace(numbers=numbers).without(~is_complete)
        incomplete = batch.incomplete + batch.n_rows - complete.n_rows
        return complete._replace(incomplete=incomplete, missing=+missing)


def _read(panel: Panel, data: Data, columns: list[Variable]) -> Batch | None:
    variables = list({each.use: each for each in [*panel.keys, *columns]}.values())
    return collected(data.batches(variables), data.backend)


def history_of(panel: Panel, data: Data, shifts: list[Shift]) -> tuple[Panel, History]:
    """Read the lagged columns. The panel comes back with its calendar."""
    names = {shift.column for shift in shifts}
    lagged = [each for each in panel.lagged if each.name in names]
    together = _read(panel, data, lagged)
    is_complete = together is not None and not together.incomplete
    rows = together if is_complete else _read(panel, data, [])
    if rows is None:
        return panel, History(None, shifts, {}, {})
    if panel.calendar is None:
        levels = rows.grouped_by([panel.time, panel.unit]).levels
        units = levels[panel.unit] if panel.unit else None
        panel = panel._replace(calendar=calendar_of(levels[panel.time], units, panel.step))
    grid = _Grid(panel, rows)
    (slots,) = grid.slots(rows, [0])
    is_filled = grid.filled(slots)
    if np.count_nonzero(is_filled) < rows.n_rows:
        grid.refuse_repeats(rows, slots)
    history = History(grid, shifts, {}, {})
    for variable in lagged:
        own = rows if is_complete else _read(panel, data, [variable])
        if not is_complete:
            slots = np.empty(0, np.int64) if own is None else grid.slots(own, [0])[0]
            is_filled = grid.filled(slots)
        values = np.empty(0) if own is None else own.values(variable.name)
        history.values[variable.name] = np.zeros(grid.size + 1, values.dtype)
        history.values[variable.name][slots] = values
        history.is_filled[variable.name] = is_filled
    return panel, history


def panel_batches(
    panel: Panel | None, data: Data, variables: list[Variable], access: Access = ONE_READ
) -> tuple[Panel | None, Source]:
    """Return the panel with its calendar, and batches of variables of which some may be lags."""
    own, shifts = panel.divided(variables) if panel else (variables, [])
    if not (panel and shifts):
        return panel, data.batches(variables, access)
    data.keep(panel.stored(variables))
    panel, history = history_of(panel, data, shifts)
    return panel, data.batches(own, access).map(history.attached)
