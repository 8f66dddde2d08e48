"""Which column of a table is what."""

import shlex
from dataclasses import dataclass, field, replace
from typing import Any

from augmented_dml._tables.columns import Table
from augmented_dml._tables.limits import check_size
from augmented_dml._tables.options import Controls, Names
from augmented_dml.errors import InputError

_NAMES_SHOWN = 200


@dataclass(frozen=True)
class Roles:
    """The roles as the user gave them. ``others`` are further outcomes.

    ``extras`` names further columns, or gives their values.
    """

    outcome: str
    treatment: Names
    controls: Controls = None
    cluster: Names | None = None
    weights: str | None = None
    fixed_effects: Names | None = None
    by: str | None = None
    instruments: Names | None = None
    extras: dict[str, Any] = field(default_factory=dict)
    others: Names = ()
    blocks: Names | None = None


@dataclass(frozen=True)
class Named:
    """The same roles under the table's own names, with the defaults filled in."""

    outcomes: list[Any]
    treatments: list[Any]
    clusters: list[Any]
    fixed_effects: list[Any]
    weights: Any
    by: Any
    instruments: list[Any]
    extras: dict[str, Any]
    categorical: list[Any]
    wants_clusters: bool
    blocks: list[Any]
    controls: list[Any] = field(default_factory=list)

    @classmethod
    def of(cls, roles: Roles, table: Table) -> "Named":
        """Find every column, and refuse roles that clash."""
        outcomes = [table.find(roles.outcome), *table.find_all(roles.others)]
        treatments = table.find_all(roles.treatment)
        clusters, effects, blocks = (
            list(dict.fromkeys(table.find_all(names)))
            for names in (roles.cluster, roles.fixed_effects, roles.blocks)
        )
        weights = None if roles.weights is None else table.find(roles.weights)
        by, *more = table.find_all(roles.by) or [None]
        if more:
            raise InputError("by takes one column. Combine several into one, such as 'north, men'.")
        if len(clusters) > 2 or not treatments:
            raise InputError("Name at least one treatment, and at most two cluster columns.")
        if len({*outcomes, *treatments}) < len(outcomes) + len(treatments):
            raise InputError("Each outcome and each treatment must be different columns.")
        if weights is not None and weights in (*outcomes, *treatments):
            raise _second_role(weights, "the weights")
        instruments = list(dict.fromkeys(table.find_all(roles.instruments)))
        if roles.instruments is not None and not instruments:
            raise InputError("instruments is empty. Name at least one, or leave it out.")
        if roles.blocks is not None and not blocks:
            raise InputError("blocks is empty. Name a column, or leave it out.")
        for name in {*outcomes, *treatments, weights, *instruments}.intersection(blocks):
            raise _second_role(name, "the blocks")
        for name in {*outcomes, weights, *effects}.intersection(instruments):
            raise _second_role(name, "an instrument")
        named = cls(
            outcomes,
            treatments,
            clusters,
            effects,
            weights,
            by,
            instruments,
            {role: table.find(v) for role, v in roles.extras.items() if isinstance(v, str)},
            table.find_all(table.reading.categorical),
            roles.cluster is None,
            blocks,
        )
        if (counts := named.extras.get("frequency", ...)) in (*outcomes, *treatments, weights):
            raise _second_role(counts, "the frequency")
        named = replace(named, controls=named._find_controls(roles.controls, table))
        for name in set(named.categorical) - {
            *named.controls,
            *named.roles.keys() - {*outcomes, weights},
        }:
            raise InputError(
                f"categorical names {name!r}, which is no control. Leave it out there."
            )
        return named

    @property
    def outcome(self) -> Any:
        """The first."""
        return self.outcomes[0]

    @property
    def roles(self) -> dict[Any, str]:
        """The first role of each column that has one besides being a control."""
        pairs = [(name, "outcome") for name in self.outcomes]
        pairs += [(name, "treatment") for name in self.treatments]
        pairs += [(name, "instrument") for name in self.instruments]
        if self.weights is not None:
            pairs.append((self.weights, "weight"))
        pairs += [(name, role) for role, name in self.extras.items()]
        pairs += [(name, "fixed effect") for name in self.fixed_effects]
        pairs += [(name, "block") for name in self.blocks]
        first: dict[Any, str] = {}
        for name, role in [*pairs, *((name, "cluster") for name in self.clusters)]:
            first.setdefault(name, role)
        return first

    @property
    def labelled(self) -> set[Any]:
        """The columns that hold labels, even if those look like numbers."""
        groupings = {self.by, self.extras.get("fold"), *self.clusters, *self.fixed_effects}
        return {*groupings, *self.blocks, *self.categorical} - {*self.outcomes}

    def _find_controls(self, given: Controls, table: Table) -> list[Any]:
        if given is None or given is ...:
            taken = {*self.roles, *table.source.index, *([self.by] if given is None else [])}
            names = [table.find(name) for name in table.names if name not in taken]
            if given is None and names:
                raise _unnamed(names)
        else:
            names = [
                name
                for name in table.find_all(given)
                if name not in (*self.fixed_effects, *self.blocks)
            ]
        names = list(dict.fromkeys(names if self.by is None else [*names, self.by]))
        check_size(0, len(names))
        for name in {
            *self.outcomes,
            *self.treatments,
            *self.instruments,
            *self.extras.values(),
        }.intersection(names):
            raise _second_role(name, "the segments" if name == self.by else "a control")
        return names


def _unnamed(names: list[Any]) -> InputError:
    shown = [*map(str, names[:_NAMES_SHOWN])]
    more = f" and {len(names) - len(shown):,} more" if len(names) > len(shown) else ""
    return InputError(
        "Name the controls, and leave out whatever the treatment affects. The other columns are "
        f"controls={shown!r}{more}, or in a command --controls {shlex.join(shown)}. To take them "
        "all, say controls=... (--all-controls); for none, controls=[] (--no-controls)."
    )


def _second_role(name: Any, role: str) -> InputError:
    return InputError(f"{name!r} cannot be {role} too. Give each column one role.")
