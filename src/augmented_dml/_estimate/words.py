"""An estimate in words."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._core.aggregation import equality_test
from augmented_dml._core.allowance import scarcity
from augmented_dml._core.averages import COMPLIERS, LOCAL, NAMES
from augmented_dml._core.effects import Effects
from augmented_dml._estimands.compliers import ComplierFit
from augmented_dml._estimands.repeat import SETTLED_NOISE, Repeated
from augmented_dml._estimate.fits import Fits
from augmented_dml._estimate.labels import Labels
from augmented_dml._estimate.method import method, score_name
from augmented_dml._estimate.overlap import largest_gaps
from augmented_dml._estimate.subject import Subject
from augmented_dml._result import Text
from augmented_dml.report.column import details, models_note, p_value_text
from augmented_dml.report.instruments import EXCLUSION, diagnosis_in_words
from augmented_dml.report.text import Section, grouped, joined

_FEW_CLUSTERS = 5
_ROBUSTNESS = (
    "Robustness is the share of the unexplained variance, of both the outcome and {}, "
    "that an omitted confounder would need in order to bring the estimate to zero."
)


def whom(subject: Subject) -> str:
    """The rows that the effects describe."""
    estimand = subject.question.estimand
    if subject.instruments and estimand != "att":
        return "the compliers"
    even = "those who could have had either arm"
    return {"weighted": even, "att": "the treated", "ate": "everyone"}[estimand]


def _changes(subject: Subject) -> list[str]:
    labels, arms = subject.labels, subject.arms
    if arms is not None and labels.are_arms:
        others = " or ".join(map(str, labels.terms))
        return [f"{arms.name} being {others} rather than {arms.in_order[0]}"]
    return [
        f"{name} being 1 rather than 0" if binary else f"one more unit of {name}"
        for name, binary in zip(labels.terms, subject.binary, strict=True)
    ]


def estimand(repeated: Repeated, subject: Subject) -> str:
    """What the coefficients estimate."""
    changes, labels, question = _changes(subject), subject.labels, subject.question
    data = repeated.first.data
    absorbed = ["the fixed effects"] if data.fixed_effects else []
    given = joined(["the controls", *absorbed])
    others = ["the other treatments"] if len(changes) > 1 else []
    held = f", holding {joined(['the controls', *absorbed, *others])} constant"
    within = "" if labels.by is None else f", within each segment of {labels.by}"
    start = (
        f"This estimates the change in {joined([*map(str, labels.outcomes)])} from "
        f"{', or from '.join(changes)}{held if data.chances is None else ''}{within}"
    )
    if subject.instruments:
        through = joined([*map(str, subject.instruments)])
        local = "If that effect differs between rows, it is a local average, over"
        if question.is_local:
            local = "It is the average over the compliers (LATE),"
        local += (
            " those whose treatment the instruments move, provided that they move nobody's the "
            "other way."
        )
        if question.estimand == "att":
            local = (
                f"Nobody is treated where {through} is 0, so the treated are the compliers where "
                "it is 1, and this is the average on the treated (ATT)."
            )
        return f"{start}, through {through}. {local} {EXCLUSION}"
    average = {
        "weighted": "If that effect differs between rows, it is the weighted average, which gives "
        f"most weight to the rows whose treatment {given} predict least.",
        "att": "It is the average on the treated (ATT).",
        "ate": "It is the average on everyone (ATE).",
    }[question.estimand]
    if question.is_slope:
        average = "It is the slope at each row's own dose, averaged over all rows."
    if question.estimand == "weighted" and any(subject.binary):
        average += " That is neither the average on the treated nor that on everyone."
    scope = "the very rows" if question.scope == "sample" else "the population behind the rows"
    if question.trim is not None:
        scope += " that trimming kept"
    elif question.scope == "sample":
        scope += " in the data"
    causal = f"{given} hold every confounder, and nothing that the treatment affects"
    if data.chances is not None:
        how = "within the blocks" if subject.blocks else "with the chances stated"
        causal = f"the arms were drawn at random {how}, and affect no control"
    timing = " The treatment must not respond to earlier outcomes, nor act with a delay."
    return (
        f"{start}. {average} The interval is for {scope}. It is causal if {causal}."
        f"{timing if absorbed else ''}"
    )


def _notes(repeated: Repeated, terms: list[str]) -> list[str]:
    """Those on one outcome's fit."""
    average, found = repeated.average, [*repeated.notes]
    if len(average.thetas) > 1 and not repeated.settled:
        found.append(
            f"After {len(average.thetas)} splits, the seed still moves an estimate by "
            f"{np.max(average.noise / average.se):.2f} standard errors, where the aim is "
            f"{SETTLED_NOISE}. Ask for more splits."
        )
    for term, size, se, theta in zip(
        terms, average.allowed, average.se, average.theta, strict=True
    ):
        # Without noise in the outcome, both are rounding.
        if se > 1e-8 * abs(theta):
            found += scarcity(term, size, se)
    return found


def _terms(labels: Labels) -> list[list[str]]:
    """What a note calls each outcome's effects."""
    if len(labels.outcomes) == 1:
        return [labels.rows]
    return [[f"{row} on {outcome}" for row in labels.rows] for outcome in labels.outcomes]


def notes(fits: Fits) -> list[str]:
    """The notes on the data, then any on the fits."""
    first, subject = fits.outcomes[0], fits.subject
    pairs = zip(fits.outcomes, _terms(subject.labels), strict=True)
    found = [*subject.notes, *(note for pair in pairs for note in _notes(*pair))]
    if isinstance(first.first, ComplierFit) and (first.first.of_take_up.solution.theta < 0).all():
        found.append(
            f"Fewer are treated where {subject.instruments[0]} is 1, so the compliers' share is "
            "negative, and the intention to treat is that of withholding the offer."
        )
    units = "rows" if first.first.data.clusters is None else "clusters"
    return [*dict.fromkeys(found)] + [
        f"The effect of {term} rests on the equivalent of {count:.1f} {units}, which is too few "
        "for its interval to be reliable."
        for term, count in zip(subject.labels.rows, first.effective_clusters, strict=True)
        if count < _FEW_CLUSTERS
    ]


def equality(effects: Effects, labels: Labels) -> pd.DataFrame | None:
    """Wald's test that each term's effects are the same in all segments."""
    if labels.by is None:
        return None
    blocks = np.arange(len(effects.theta)).reshape(-1, len(labels.segments))
    tests = [
        equality_test(effects.theta[b], effects.cov[np.ix_(b, b)], effects.units) for b in blocks
    ]
    index = replace(labels, by=None, segments=[]).index
    return pd.DataFrame(tests, index, ["statistic", "df", "p_value"])


def _equal_effects(fits: Fits) -> list[tuple[Any, ...]]:
    labels = fits.subject.labels
    if (tests := equality(fits.effects, labels)) is None:
        return []
    names = [name for own in _terms(replace(labels, by=None)) for name in own]
    return [(name, *test) for name, test in zip(names, tests.itertuples(index=False), strict=True)]


def title(labels: Labels) -> str:
    """What the effects are of, and on."""
    treatments = labels.name if labels.are_arms else joined([*map(str, labels.terms)])
    return f"Effect of {treatments} on {joined([*map(str, labels.outcomes)])}"


def text(fits: Fits) -> Text:
    """The words that a summary and a table share."""
    repeated, subject = fits.outcomes[0], fits.subject
    data, labels, question = repeated.first.data, subject.labels, subject.question
    name = "mean slope" if question.is_slope else NAMES[question.estimand]
    if subject.instruments and question.estimand != "att":
        name = COMPLIERS if question.is_local else LOCAL
    lower = details(
        "augmented-dml",
        score_name(repeated, subject),
        estimand=name + (", in the sample" if question.scope == "sample" else ""),
        fixed_effects=data.fixed_effects,
        rows=(rows := int(data.repeats.sum())),
        clusters=data.cluster_counts if subject.clusters or not subject.blocks else [],
        weighted=subject.weights is not None or (data.weights is not None and data.counts is None),
        splits=fits.n_splits,
    )
    lower["Blocks"] = ", ".join(map(str, subject.blocks))
    if subject.arms and labels.are_arms:
        lower["Baseline"] = str(subject.arms.in_order[0])
    role = "instrument" if subject.instruments else "treatment"
    models = [models_note(*repeated.first.models, role)]
    if found := fits.diagnoses:
        lower["Instruments"] = ", ".join(map(str, subject.instruments))
        lower["First-stage F"] = f"{min(each.strength.min() for each in found):,.1f}"
        for outcome, each in zip(labels.outcomes, found, strict=True):
            if each.surplus > 0:
                which = f" for {outcome}" if len(found) > 1 else ""
                lower[f"Over-identification{which}, p"] = p_value_text(each.agreement)
        if found[0].moments is not None:
            models.append("The test of no effect allows for weak instruments.")
    lower |= {
        f"Equal effects of {name}, p": p_value_text(p) for name, *_, p in _equal_effects(fits)
    }
    places, meaning = labels.places, estimand(repeated, subject)
    return Text(
        title(labels),
        places["terms"],
        places["outcomes"],
        meaning,
        rows,
        lower,
        models,
        notes(fits),
        origin=subject.origin,
    )


def explanation(fits: Fits, words: Text, *, has_robustness: bool) -> list[str | Section]:
    """What follows the estimates in a summary: their meaning, and how they were made."""
    subject = fits.subject
    parts: list[str | Section] = [
        f"The test that {name} has the same effect in every segment gives "
        f"a Wald statistic of {statistic:.2f} on {df} degrees of freedom, with a p-value of "
        f"{p_value_text(p)}."
        if np.isfinite(p)
        else f"There are too few clusters to test whether the effects of {name} are equal."
        for name, statistic, df, p in _equal_effects(fits)
    ]
    for outcome, found in zip(subject.labels.outcomes, fits.diagnoses, strict=False):
        lines = diagnosis_in_words(found, subject.labels.rows, is_ratio=subject.question.is_local)
        parts += lines if len(fits.outcomes) == 1 else [f"For {outcome}: {' '.join(lines)}"]
    parts.append(words.estimand)
    if has_robustness:
        is_coefficient = subject.question.estimand == "weighted"
        other = "the treatment" if is_coefficient else "the weights (the Riesz representer)"
        parts.append(_ROBUSTNESS.format(other))
    overlaps = (
        {} if subject.question.estimand == "weighted" or subject.arms is None else fits.overlaps
    )
    parts.append(method(fits, words, [*overlaps.values()]))
    if overlaps and subject.controls:
        parts.append(largest_gaps([*overlaps.values()]))
    if subject.readings:
        parts.append(Section("", "", ("Role", "Columns", "Read as"), grouped(subject.readings)))
    return parts
