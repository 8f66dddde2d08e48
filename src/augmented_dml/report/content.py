"""The audit's words and tables, which every view renders."""

from augmented_dml.report.records import EffectAudit, Finding, Measure
from augmented_dml.report.text import Section, number

SCOPE = (
    "This audit compares the models that were tried. It does not test for unmeasured confounding, "
    "and a challenger that predicts better can still be further from the causal effect."
)


def with_se(effect: EffectAudit, estimate: float, se: float) -> str:
    """An estimate and, in brackets, its standard error."""
    return f"{number(estimate, effect.reported.se)} ({number(se, effect.reported.se)})"


def title(effect: EffectAudit) -> str:
    """What was audited."""
    return f"Effect of {effect.treatment} on {effect.outcome}"


def headline(effect: EffectAudit) -> list[str]:
    """The verdict's reasons in a few sentences, then any notes on the data."""
    move, unit = effect.move, effect.reported.se
    start = number(effect.reproduced.estimate, unit)
    sentences = [
        f"With a challenger, a pool of more flexible models, the estimate goes from {start} to "
        f"{number(effect.challenger.estimate, unit)}: a move of {number(move.size, unit)} in "
        f"units of {effect.outcome}, or {abs(move.in_ses):.1f} reported standard errors."
    ]
    noise = f"The move's own standard error is {number(move.paired_se, unit)}"
    sentences.append(
        {
            "sensitive": f"{noise}, so chance does not explain it.",
            "inconclusive": f"{noise}, so it is too uncertain to call.",
            "no sensitivity found": f"{noise}; it is not both significant and material.",
        }[effect.verdict]
    )
    if not _is_reproduced(effect):
        sentences.insert(
            0,
            f"You reported {number(effect.reported.estimate, unit)}; this split gives {start}.",
        )
    beaten = [f"{m.model} model, mostly along {m.control}" for m in effect.models if m.beaten]
    if beaten:
        sentences.append(f"The challenger beats your {', and your '.join(beaten)}.")
    return sentences + [f"Note: {note}" for note in effect.setup.notes]


def advice(effect: EffectAudit) -> str:
    """What the next step's code is for."""
    if effect.verdict == "no sensitivity found" and "sensitivity" in effect.next_step:
        return "Next, bound what an unmeasured confounder could do."
    return "Next, refit with a pool of learners and report that estimate beside yours."


def _is_reproduced(effect: EffectAudit) -> bool:
    return abs(effect.reported.estimate - effect.reproduced.estimate) < 1e-3 * effect.reported.se


def sections(effect: EffectAudit, seed: int, versions: dict[str, str]) -> list[Section]:
    """The report's tables, in order."""
    return [
        _setup(effect, seed, versions),
        Section(
            "Which model moves it",
            "Your score with each pairing of models; standard errors are in brackets.",
            ("", "Your outcome model", "Challenger's outcome model"),
            [
                (label, *(with_se(effect, cell.estimate, cell.se) for cell in cells))
                for label, cells in (
                    ("Your treatment model", effect.cells[:2]),
                    ("Challenger's treatment model", effect.cells[2:]),
                )
            ],
        ),
        Section(
            "How well each model predicts",
            "Root mean squared error out of fold, and the control behind most of the difference.",
            ("Model", "Yours", "Challenger's", "Beaten", "Control"),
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
            ("Learner", "m", "g", "Role"),
            [
                (
                    member.learner,
                    number(member.treatment_rmse, effect.models[0].rmse / 10),
                    ""
                    if member.outcome_rmse is None
                    else number(member.outcome_rmse, effect.models[1].rmse / 10),
                    member.role,
                )
                for member in effect.pool
            ],
        ),
        Section(
            "Your learners under each score",
            "Only the g modes survive a wrong treatment model, and scores that agree prove "
            "nothing: two wrong models mislead them all alike. The bias terms are those of "
            "partialling out, with the challenger standing in for the truth.",
            (),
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
            "Separate findings",
            "These do not change the verdict.",
            ("Check", "Result", "Value (threshold)", "Detail"),
            [_check(check) for check in effect.checks],
        ),
    ]


def _setup(effect: EffectAudit, seed: int, versions: dict[str, str]) -> Section:
    setup = effect.setup
    reproduced = number(effect.reproduced.estimate, effect.reported.se)
    rows: list[tuple[str, ...]] = [
        ("Reported", with_se(effect, effect.reported.estimate, effect.reported.se)),
        ("Reproduced", reproduced + ("" if _is_reproduced(effect) else ", not exactly")),
        ("Challenger", with_se(effect, effect.challenger.estimate, effect.challenger.se)),
        ("Estimator", f"{setup.estimator} ({setup.origin}), {setup.score}"),
        ("Treatment learner", setup.treatment_learner),
        ("Outcome learner", setup.outcome_learner),
        ("Rows", f"{setup.rows:,}{', weighted' if setup.weighted else ''}, in {setup.folds} folds"),
        ("Clusters", " by ".join(f"{count:,}" for count in setup.clusters) or "none"),
        ("Controls", ", ".join(setup.controls)),
        ("Seed", str(seed)),
        ("Versions", ", ".join(f"{name} {version}" for name, version in versions.items())),
    ]
    return Section("What was fitted", "", (), rows)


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
    figures = f"{check.value:.3g} ({check.threshold:.3g})"
    if check.fired:
        return check.name, "found", figures, f"{check.message} {check.next_step}"
    return check.name, "not found", figures, ""
