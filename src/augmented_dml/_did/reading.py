"""Who adopted the treatment when, read from a table."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._core.controls import Control
from augmented_dml._core.data import Array, Indices, cluster_codes, normalise_weights
from augmented_dml._core.identification import is_binary
from augmented_dml._estimands.differences import Adoption
from augmented_dml._tables.columns import Table
from augmented_dml._tables.files import opened
from augmented_dml._tables.gaps import incomplete_rows
from augmented_dml._tables.limits import check_levels, check_size
from augmented_dml._tables.options import Reading, plain_code
from augmented_dml._tables.roles import Named, Roles
from augmented_dml._tables.source import Source
from augmented_dml.errors import InputError

MAX_PERIODS = 100
_NEVER = ("0", "inf", "never")


@dataclass(frozen=True)
class Study:
    """An adoption, and the words for it.

    Attributes
    ----------
    labels : list
        Each period, as the table has it.
    clock : (periods,)
        Event time is a difference of these: the periods, in their own unit.
    """

    adoption: Adoption
    named: Named
    labels: list[Any]
    clock: Array
    cluster_names: list[Any]
    notes: list[str]

    @property
    def cluster_counts(self) -> list[int]:
        """How many clusters there are in each way."""
        return (self.adoption.clusters.max(axis=0) + 1).tolist() if self.cluster_names else []


def read_study(
    data: Any, roles: Roles, reading: Reading, *, is_start: bool, is_panel: bool, anticipation: int
) -> Study:
    """``roles`` has the unit or group as its fixed effect, and the time among its extras."""
    with opened(data, [roles.outcome, str(roles.treatment)], reading) as source:
        table = Table(source, reading)
        named = Named.of(roles, table)
        n = table.load([*named.roles, *named.controls], named.labelled)
    check_size(n, len(named.controls))
    (when, *more), (who,), time = named.treatments, named.fixed_effects, named.extras["time"]
    if more or who in (named.outcome, time) or time in (named.outcome, when):
        raise InputError("The outcome, the unit and the time must each have a column of its own.")
    values = {
        named.outcome: table.numbers(named.outcome, "outcome"),
        time: table.numbers(time, "time"),
    }
    is_dated = table.how[time].startswith("dates")
    if not is_start:
        values[when] = table.numbers(when, "treatment")
    if named.weights is not None:
        values[named.weights] = table.numbers(named.weights, "weight")
    labels = {name: table.labels(name) for name in (who, *named.clusters)}
    controls = [table.control(name, categorical=name in named.labelled) for name in named.controls]
    for control in controls:
        check_levels(control.name, len(control.levels or ()))
    table.check_used()
    w = values.get(named.weights, np.ones(n))
    normalise_weights(np.nan_to_num(w), n)
    required = {k: v.values for k, v in labels.items()} | values
    if is_panel:
        required.pop(named.weights, None)
    dropped, notes = incomplete_rows(required, {}, reading)
    # A row without an outcome still tells when its unit adopted.
    dated = np.flatnonzero(~np.isnan(required[who] + required[time] + values.get(when, 0)))
    rows, is_kept = np.flatnonzero(~dropped), ~dropped[dated]
    period, times = pd.factorize(values[time][dated], sort=True)
    if not 2 <= len(times) <= MAX_PERIODS:
        raise InputError(
            f"{time!r} has {len(times):,} values, and there must be 2 to {MAX_PERIODS} periods. "
            "Group finer times into months or years."
        )
    units = _Units(labels[who], dated, period, is_panel)
    if is_start:
        start = _starts(table, when, time, values[time], notes)[dated]
        start = units.constant(start, f"has several values of {when!r}")
        first = _first_periods(start, times, anticipation)
    else:
        first = units.first_treated(values[when][dated], when)
    # Two groups cannot be clusters, since each is then alone on its side.
    by_default = [who] if named.wants_clusters and len(first) > 2 else []
    names = named.clusters or ([who] if is_panel else by_default)
    for name in {*names} - {who} if is_panel else ():
        remedy = "Cluster on something that units never leave."
        units.constant(labels[name].values[dated], f"is in several clusters of {name!r}", remedy)
    block, clusters = _blocks([labels[name].values[rows] for name in names] or [rows])
    controls = [replace(c, values=c.values[rows]) for c in controls]
    gaps = [np.isnan(c.values) for c in controls if not reading.fill_missing]
    adoption = Adoption(
        y=values[named.outcome][rows],
        w=w[rows],
        controls=controls,
        unit=units.codes[is_kept],
        period=period[is_kept],
        periods=len(times),
        first=first,
        block=block,
        clusters=clusters,
        is_panel=is_panel,
        usable=~np.any([~(w[rows] > 0), *gaps], axis=0),
    )
    shown = [*map(as_label, times)]
    if is_dated:
        shown = table.raw(time).iloc[dated[np.unique(period, return_index=True)[1]]].tolist()
    return Study(adoption, named, shown, _clock(times, is_dated), names, notes)


def _first_periods(start: Array, times: Array, anticipation: int) -> Array:
    """The code of each first treated period, or infinity."""
    # Months differ in length by up to 11%.
    beyond = np.ceil((start - times[-1]) / (times[-1] - times[-2]) - 0.11).clip(min=1) - 1
    first = np.searchsorted(times, start) + beyond
    # One who adopts just after the last period may anticipate it within the data.
    return np.where(first < len(times) + anticipation, first, np.inf)


def _dense(codes: Any) -> tuple[Indices, Indices]:
    """Codes without gaps, in the same order, and the old code of each."""
    is_used = np.bincount(codes := codes.astype(int)) > 0
    return (is_used.cumsum() - 1)[codes], np.flatnonzero(is_used)


def _blocks(labels: list[Any]) -> tuple[Indices, Indices]:
    """Each row's block, whose rows share every cluster, and each block's clusters."""
    if len(labels) == 1:
        block, used = _dense(labels[0])
        return block, cluster_codes(used)
    clusters, block = np.unique(cluster_codes(np.column_stack(labels)), axis=0, return_inverse=True)
    return block.ravel(), clusters


def _clock(times: Array, is_dated: bool) -> Array:
    """Dates count in their shortest step, and numbers such as 202109 in months."""
    if is_dated:
        return np.append(0, np.round(np.diff(times) / np.diff(times).min()).cumsum())
    is_monthly = ((times > 1900_00) & (times < 2100_00) & np.isin(times % 100, range(1, 13))).all()
    return times // 100 * 12 + times % 100 if is_monthly else times


def as_label(value: float) -> int | float:
    """A number as people write it, whole if it is so."""
    return round(value) if value == round(value) else round(float(value), 9)


class _Units:
    """The unit, or the group, of each row."""

    def __init__(self, labels: Control, rows: Indices, period: Indices, is_panel: bool) -> None:
        self.codes, self.used = _dense(labels.values[rows])
        self.labels, self.period = labels, period
        cells = self.codes * MAX_PERIODS + period
        if is_panel and not np.diff(np.sort(cells)).all():
            twice = pd.Series(cells).duplicated().to_numpy()
            self.refuse(
                twice,
                "has several rows in one period",
                "Keep one, or for repeated cross-sections say group= in the place of unit=.",
            )

    def constant(self, values: Any, fault: str, remedy: str = "Give it one.") -> Any:
        """Each unit's one value."""
        own = np.zeros(len(self.used), values.dtype)
        known = ~np.isnan(values)
        own[self.codes[known]] = values[known]
        self.refuse((own[self.codes] != values) & known, fault, remedy)
        return own

    def first_treated(self, t: Array, name: Any) -> Array:
        """Each unit's first period with the treatment, or infinity."""
        if not is_binary(t):
            raise InputError(
                f"The treatment {name!r} must be yes or no in each row. If it holds the first "
                "treated period, say start= in the place of treatment=."
            )
        first = np.full(len(self.used), np.inf)
        np.minimum.at(first, self.codes[t == 1], self.period[t == 1])
        self.refuse(
            (t == 0) & (self.period >= first[self.codes]),
            "has untreated rows once its treatment has begun",
            "The treatment must not switch off. Drop those rows; or, for the effect of having "
            "begun it, code it as 1 from the first treated period on.",
        )
        return first

    def refuse(self, is_wrong: Any, fault: str, remedy: str) -> None:
        """Name the units of any such rows."""
        if len(codes := self.used[np.unique(self.codes[is_wrong])]):
            shown = ", ".join(str((self.labels.levels or ())[code]) for code in codes[:5])
            rest = f" and {len(codes) - 5:,} more" if len(codes) > 5 else ""
            raise InputError(f"A value of {self.labels.name!r} {fault}: {shown}{rest}. {remedy}")


def _starts(table: Table, start: Any, time: Any, times: Array, notes: list[str]) -> Array:
    """Each row's first treated time, on the scale of ``times``; infinite for never."""
    codes, distinct = pd.factorize(table.raw(start))
    words = pd.Series([plain_code(value).lower() for value in distinct], dtype=object)
    is_never, cells = words.isin(_NEVER).to_numpy(), table.raw(time)
    is_dated = table.how[time].startswith("dates")
    if (words == "0").any() and not is_dated and np.nanmin(times) <= 0:
        if not ((codes < 0).any() or is_never.sum() > 1):
            raise InputError(
                f"0 in {start!r} may be a period or may mean never. Leave it empty for units that "
                "are never treated, or say treatment= with a yes or no for each row."
            )
        is_never = is_never & (words != "0").to_numpy()
    elif (words == "0").any():
        notes.append(f"0 in {start} was read as never treated.")
    # Dates are read together, so that they share their order and their origin.
    known = pd.Series(distinct).astype(object).mask(is_never)
    both = pd.concat([known, cells.astype(object)], ignore_index=True) if is_dated else known
    reading = replace(table.reading, missing=table.reading.missing_codes(start), units=())
    stacked = Table(Source.of(both.to_frame(start)), reading)
    stacked.load([start], ())
    values = stacked.numbers(start, "start")
    zones = {getattr(column.dtype, "tz", None) is None for column in (cells, table.raw(start))}
    if len(zones) > 1 or (stacked.how[start].startswith("dates") != is_dated):
        raise InputError(f"{start!r} and {time!r} must be written alike, time zone included.")
    shift = np.nanmax(values[len(known) :] - times) if is_dated else 0.0
    return np.nan_to_num(np.append(values[: len(known)] - shift, np.nan)[codes], nan=np.inf)
