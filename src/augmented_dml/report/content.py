"""The audit's words and tables, which every view renders."""

from augmented_dml.report.records import (
    BY_DID,
    ERROR_FINDINGS,
    LOST_EFFECTS,
    EffectAudit,
    Finding,
    Measure,
)
from augmented_dml.report.text import Section, grouped, number

SCOPE = (
    "This audit compares the models that were tried. It does not test for unmeasured confounding, "
    "and a challenger that predicts better can still be further from the causal effect."
)

MORE = "For the losses, other scores and every check, ask for detail=True (--detail)."
_MEASURES = {
    LOST_EFFECTS: "share of rows",
    **dict.fromkeys(ERROR_FINDINGS, "ratio of errors"),
    "little treatment variation": "share of variance",
    "poor overlap": "share of rows",
    "a few rows carry the variance": "effective rows",
    "the response bends": "p-value",
    "the effect varies": "p-value",
    "weak instruments": "first-stage F",
    "the instruments disagree": "p-value",
    "negative weights": "their size",
    "unseeded learners": "move in standard errors",
}


def with_se(effect: EffectAudit, estimate: float, se: float) -> str:
    """An estimate and, in brackets, its standard error."""
    return f"{number(estimate, effect.reported.se)} ({number(se, effect.reported.se)})"


def title(effect: EffectAudit) -> str:
    """What was audited."""
    return f"Effect of {effect.treatment} on {effect.outcome}"


def leading(effect: EffectAudit) -> list[Finding]:
    """The findings that come before the move."""
    return [f for f in effect.findings if f.name in (LOST_EFFECTS, *ERROR_FINDINGS)]


def further(effect: EffectAudit) -> list[Finding]:
    """The other findings that fired."""
    return [finding for finding in effect.findings if finding not in leading(effect)]


def headline(effect: EffectAudit) -> list[str]:
    """The heading's reasons, in a few sentences."""
    move, unit = effect.move, effect.reported.se
    start = number(effect.reproduced.estimate, unit)
    sentences = [finding.message for finding in leading(effect)]
    if not _is_reproduced(effect):
        sentences.append(
            f"You reported {number(effect.reported.estimate, unit)}; this split gives {start}."
        )
    sentences.append(
        f"With a challenger, whose models are more flexible, the estimate goes from {start} to "
        f"{number(effect.challenger.estimate, unit)}: a move of {number(move.size, unit)} in "
        f"units of {effect.outcome}, or {abs(move.in_ses):.1f} reported standard errors."
    )
    noise = f"The move's own standard error is {number(move.paired_se, unit)}"
    if any(finding.name == LOST_EFFECTS for finding in effect.findings):
        return [*sentences, f"{noise}."]
    sentences.append(
        {
            "sensitive": f"{noise}, so chance does not explain it.",
            "inconclusive": f"{noise}, so it is too uncertain to call.",
            "no sensitivity found": f"{noise}; it is not both significant and material.",
        }[effect.verdict]
    )
    beaten = [f"{m.model} model, mostly along {m.control}" for m in effect.models if m.beaten]
    if beaten:
        sentences.append(f"The challenger beats your {', and your '.join(beaten)}.")
    if effect.models[0].model == "instrument":
        sentences.append("The audit cannot test the exclusion restriction.")
    return sentences


def advice(effect: EffectAudit) -> str:
    """What the next step's code is for."""
    if effect.next_step.endswith("sensitivity())"):
        doubt = (
            "trends that part" if effect.setup.estimand == BY_DID else "an unmeasured confounder"
        )
        return f"Next, bound what {doubt} could do."
    then = ", and act on the findings" if effect.findings else ""
    return f"Next, report the challenger's estimate beside yours{then}."


def _is_reproduced(effect: EffectAudit) -> bool:
    return abs(effect.reported.estimate - effect.reproduced.estimate) < 1e-3 * effect.reported.se


def sections(
    effect: EffectAudit, seed: int, versions: dict[str, str], *, detail: bool
) -> list[Section]:
    """The report's tables, in order."""
    tables = [_averages(effect), _setup(effect, seed, versions, detail=detail), _columns(effect)]
    if detail:
        tables += [_cells(effect), *_losses(effect), *_stress(effect)]
    return [table for table in tables if table.rows]


def _setup(effect: EffectAudit, seed: int, versions: dict[str, str], *, detail: bool) -> Section:
    setup = effect.setup
    folds = f", in {setup.folds} folds" if setup.folds else ""
    rows: list[tuple[str, ...]] = [
        (
            "Reported (standard error)",
            with_se(effect, effect.reported.estimate, effect.reported.se),
        ),
        (
            "Challenger (standard error)",
            with_se(effect, effect.challenger.estimate, effect.challenger.se),
        ),
        ("Estimator", f"{setup.estimator} ({setup.origin}), {setup.score}"),
        ("Estimand", setup.estimand),
        (f"{effect.models[0].model.capitalize()} learner", setup.treatment_learner),
        ("Outcome learner", setup.outcome_learner),
        ("Rows", f"{setup.rows:,}{', weighted' if setup.weighted else ''}{folds}"),
        ("Clusters", " by ".join(f"{count:,}" for count in setup.clusters) or "none"),
        ("Fixed effects", ", ".join(setup.fixed_effects)),
        ("Controls", "" if setup.columns else ", ".join(setup.controls)),
        ("Seed", str(seed)),
        ("Versions", ", ".join(f"{name} {v}" for name, v in versions.items()) * detail),
    ]
    return Section("What was fitted", "", (), [row for row in rows if row[1]])


def _averages(effect: EffectAudit) -> Section:
    rows = [_measure(effect, average) for average in effect.averages]
    if len(rows) == 1:
        caption = "The default of did, which never sets units against those treated before them."
        return Section("Under staggered adoption", caption, ("", "Estimate (standard error)"), rows)
    return Section(
        "Three averages of the effect",
        "Each is the challenger's. The weighted one counts most the rows with even chances of "
        "treatment.",
        ("", "Estimate (standard error)"),
        rows,
    )


def _columns(effect: EffectAudit) -> Section:
    rows = grouped((c.name, c.role, c.read_as) for c in effect.setup.columns)
    return Section("How the columns were read", "", ("Role", "Columns", "Read as"), rows)


def _cells(effect: EffectAudit) -> Section:
    labels = (f"{whose} {effect.models[0].model} model" for whose in ("Your", "Challenger's"))
    return Section(
        "Which model moves it",
        "Estimates under your score, with each pairing of models.",
        ("", "Your outcome model", "Challenger's outcome model"),
        [
            (label, *(number(cell.estimate, effect.reported.se) for cell in cells))
            for label, cells in zip(labels, (effect.cells[:2], effect.cells[2:]), strict=True)
            if cells
        ],
    )


def _losses(effect: EffectAudit) -> list[Section]:
    of_t, of_y = (model.rmse / 10 for model in effect.models)
    return [
        Section(
            "How well each model predicts",
            "Root mean squared error out of fold, and the control behind most of the difference.",
            ("Model", "Your error", "Challenger's error", "Beaten", "Control"),
            [
                (
                    m.model,
                    number(m.rmse, m.rmse / 10),
                    number(m.challenger_rmse, m.rmse / 10),
                    f"{'yes' if m.beaten else 'no'} (z = {m.z:.1f})",
                    m.control if m.beaten else "",
                )
                for m in effect.models
            ],
        ),
        Section(
            "The challenger's pool",
            "Root mean squared error for the treatment (m) and the outcome less the effect (g).",
            ("Learner", "Error for m", "Error for g", "Role"),
            [
                (
                    member.learner,
                    "" if member.treatment_rmse is None else number(member.treatment_rmse, of_t),
                    "" if member.outcome_rmse is None else number(member.outcome_rmse, of_y),
                    member.role,
                )
                for member in effect.pool
            ],
        ),
    ]


def _stress(effect: EffectAudit) -> list[Section]:
    return [
        Section(
            "Your learners under each score",
            "Only the g modes survive a wrong treatment model, and scores that agree prove "
            "nothing: two wrong models mislead them all alike. Each bias is the mean move from "
            "swapping that model for the challenger's, in the table of pairings.",
            ("", "Estimate (standard error)"),
            [_measure(effect, score) for score in effect.scores]
            + [_measure(effect, term, "Bias ") for term in effect.bias_terms],
        ),
        Section(
            "Stability",
            "A share under 100% means that the estimate is shrunk. Two linear learners always "
            "recover it all.",
            (),
            [_measure(effect, measure) for measure in effect.stability],
        ),
        Section(
            "Every check",
            "",
            ("Check", "Result", "Measure", "Detail"),
            [_check(check) for check in effect.checks],
        ),
    ]


def _measure(effect: EffectAudit, measure: Measure, prefix: str = "") -> tuple[str, ...]:
    if measure.value is None:
        text = f"not run: {measure.reason}"
    elif measure.name.startswith("share"):
        text = f"{measure.value:.0%}"
    elif measure.se is None:
        text = number(measure.value, effect.reported.se)
    else:
        text = with_se(effect, measure.value, measure.se)
    label = prefix + measure.name
    return label[0].upper() + label[1:], text


def _check(check: Finding) -> tuple[str, ...]:
    if check.value is None:
        return check.name, "not run", "", check.message
    measure = _MEASURES.get(check.name, "value")
    figures = f"{measure} {check.value:.3g}, threshold {check.threshold:.3g}"
    if check.fired:
        return check.name, "found", figures, f"{check.message} {check.next_step}"
    return check.name, "not found", figures, ""
