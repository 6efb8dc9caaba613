"""How good each method's pseudo labels were, round by round."""

from collections import defaultdict

from wsod_lightning.evaluation.report.table import Cell, Method, Table

ROUND_METRICS = ("s_measure", "mae")

Rounds = dict[Method, list[dict[str, Cell]]]


def label_quality(table: Table) -> Rounds:
    """For the methods whose runs had audit masks: each round's metrics over the seeds."""
    rounds: Rounds = {}
    audits = defaultdict(list)
    for method in table.methods:
        audited = {run.seed: run for run in reversed(method.runs) if _is_audited(run.results["pseudo_labels"])}
        if not audited:
            continue
        by_round = zip(*(run.results["pseudo_labels"] for run in audited.values()), strict=False)
        rounds[method] = [{key: Cell.of([seed[key] for seed in seeds]) for key in ROUND_METRICS} for seeds in by_round]
        for audit in {run.content.get("audit masks") for run in audited.values()} - {None}:
            audits[audit].append(method.name)
    for names in sorted(audits.values(), key=len)[:-1]:
        table.notes.append(f"The pseudo labels of {'; '.join(names)} were measured on other audit masks than the rest.")
    return rounds


def _is_audited(rounds: list[dict[str, float]]) -> bool:
    return bool(rounds) and "s_measure" in rounds[0]
