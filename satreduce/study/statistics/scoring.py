"""Convert task records to results: gaps, counts and means."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import partial
from itertools import combinations, product
from operator import attrgetter
from statistics import fmean, median, stdev
from typing import Any

from satreduce.errors import is_proven_minimum
from satreduce.study.running.cases import Case
from satreduce.study.running.methods import BASELINE, Method
from satreduce.study.running.store import Record
from satreduce.study.running.tasks import Task
from satreduce.study.statistics.results import FoldResult, MethodSummary, RunResult, Score, Stability, TableResult
from satreduce.text.printing import Degree, Objective


def group_by[Result](results: Iterable[Result], *field_names: str) -> dict[Any, list[Result]]:
    """Group `results` in order of first occurrence. A key is one field's value, or a tuple for several fields."""
    groups = defaultdict(list)
    for result in results:
        groups[attrgetter(*field_names)(result)].append(result)
    return groups


def _parse_degree(stored_value: str | float | None) -> Degree | None:
    return Fraction(stored_value) if isinstance(stored_value, str) else stored_value


def _is_valid(record: Record) -> bool:
    return record.get("sufficient", False) and not record["violations"]


def _get_cost(record: Record) -> Fraction | None:
    return None if record["cost"] is None else Fraction(record["cost"])


def _get_objective(record: Record) -> Objective:
    return len(record["attributes"]) if record["cost"] is None else Fraction(record["cost"])


def score_table(
    case: Case, minimum_record: Record, records: Mapping[Task, Record], methods: Mapping[str, Method]
) -> tuple[TableResult, list[RunResult]]:
    """Return the result of `case` and of each of its runs in `records`.

    The minimum is proven if any valid set meets the solver's lower bound, even a set found by another method.
    """
    best = min(filter(_is_valid, [minimum_record, *records.values()]), key=lambda record: record["weight"])
    is_proven = is_proven_minimum(minimum_record["lower_weight"], best["weight"])
    table = TableResult(
        table=case.name,
        **case.sweep,
        rows=None if case.table is None else case.table.n_rows,
        attribute_count=len(case.data.attributes),
        criterion=minimum_record["setting"]["criterion"],
        options=tuple(minimum_record["setting"]["options"]),
        sha256=case.sha256,
        status="optimal" if is_proven else "feasible",
        attributes=tuple(best["attributes"]),
        minimum_size=len(best["attributes"]) if is_proven else None,
        minimum_cost=_get_cost(best) if is_proven else None,
        lower_bound=(int if best["cost"] is None else Fraction)(minimum_record["lower_bound"]),
        upper_bound=_get_objective(best),
        seconds=minimum_record["seconds"],
        dependency_degree=_parse_degree(minimum_record["degree"]),
    )
    reported = {label for label, method in methods.items() if method.kind == "answers"}
    return table, [
        _make_run_result(task, record, table, best["weight"], task.method in reported)
        for task, record in records.items()
    ]


def _judge_size(size: Fraction, table: TableResult) -> dict[str, Any]:
    """Return the fields of a run that has only a `size`. No size is assumed to be attainable, so none is a proof."""
    number = int(size) if size.denominator == 1 else size
    gap_range = number - table.upper_bound, number - table.lower_bound
    fields: dict[str, Any] = {"size": number, "gap_range": gap_range}
    if size < table.lower_bound:
        return fields | {"size_verdict": "impossible", "gap": gap_range[1]}
    fields |= dict.fromkeys(["sufficient", "is_reduct", "is_minimum"])
    is_proven = table.status == "optimal"
    verdict = "above" if size > table.upper_bound else "equal" if is_proven else "undecided"
    return fields | {"size_verdict": verdict, "gap": gap_range[0] if is_proven else None}


def _make_run_result(task: Task, record: Record, table: TableResult, min_weight: int, is_reported: bool) -> RunResult:
    fields = {"table": table.table, **table.sweep, "method": task.method, "seed": task.seed, "status": record["status"]}
    fields |= {"minimum_size": table.minimum_size, "is_reported": is_reported}
    if record["status"] != "done":
        return RunResult(**fields, error=record["error"])
    if "size" in record:
        return RunResult(**fields, **_judge_size(Fraction(record["size"]), table), seconds=record["seconds"])
    is_proven, objective = table.status == "optimal", _get_objective(record)
    fields |= {key: tuple(record[key]) for key in ("attributes", "redundant", "violations")}
    fields |= {key: record[key] for key in ("sufficient", "is_reduct", "seconds")}
    gap_range = (objective - table.upper_bound, objective - table.lower_bound) if _is_valid(record) else None
    is_minimum = record["is_reduct"] is not False and (record["weight"] == min_weight if is_proven else None)
    fields["is_reduct"] = is_minimum or record["is_reduct"]  # Without monotonicity, its own search may be unfinished.
    return RunResult(
        **fields,
        size=len(record["attributes"]),
        cost=_get_cost(record),
        is_minimum=is_minimum,
        conflict=record["conflict"] and tuple(record["conflict"]),
        degree_reached=_parse_degree(record["degree_reached"]),
        gap=gap_range[0] if gap_range and is_proven else None,
        gap_range=gap_range,
    )


def summarize_method(method: str, runs: Sequence[RunResult]) -> MethodSummary:
    """Summarise those of `runs` that belong to `method`."""
    runs = [run for run in runs if run.method == method]
    gaps = [run.gap for run in runs if run.gap is not None and run.is_admissible]
    seconds = [run.seconds for run in runs if run.seconds is not None]
    return MethodSummary(
        method=method,
        runs=len(runs),
        valid=sum(run.valid for run in runs),
        reducts=sum(run.is_reduct is True for run in runs),
        optimal=sum(run.is_minimum is True for run in runs),
        undecided=sum(run.is_minimum is None and run.gap_range[0] == 0 for run in runs if run.valid and run.gap_range),
        unanswered=sum(run.status != "done" for run in runs),
        mean_gap=Fraction(sum(gaps), len(gaps)) if gaps else None,
        max_gap=max(gaps, default=None),
        median_seconds=median(seconds) if seconds else None,
        size_verdicts=dict(Counter(run.size_verdict for run in runs if run.size_verdict)),
    )


def make_fold_result(case: Case, task: Task, record: Record) -> FoldResult:
    assert task.method is not None and task.fold is not None
    scores = record.get("scores", {})
    finished_scores = {name: score for name, score in scores.items() if score["status"] == "done"}
    errors = [f"{name}: {score['error']}" for name, score in scores.items() if name not in finished_scores]
    return FoldResult(
        table=case.name,
        **case.sweep,
        method=task.method,
        seed=task.seed,
        fold=task.fold + 1,
        status=record["status"],
        error=record.get("error") or "; ".join(errors) or None,
        attributes=tuple(record["attributes"]) if "attributes" in record else None,
        sufficient=record.get("sufficient", False),
        accuracy={name: score["accuracy"] for name, score in finished_scores.items()},
        macro_f1={name: score["macro_f1"] for name, score in finished_scores.items()},
    )


def iter_mean_scores(folds: Sequence[FoldResult], classifiers: Iterable[str]) -> Iterator[Score]:
    """Yield the mean score over `folds` for each classifier, case and method."""
    for classifier, group in product(classifiers, group_by(folds, "case", "method").values()):
        first = group[0]
        make_score = partial(Score, table=first.table, **first.sweep, method=first.method, classifier=classifier)
        # A mean over only the scored folds would cover different rows from the other methods' means.
        if unscored := next((fold for fold in group if classifier not in fold.accuracy), None):
            yield make_score(error=f"fold {unscored.fold}: {unscored.error}")
            continue
        accuracies = [fold.accuracy[classifier] for fold in group]
        f1_scores = [fold.macro_f1[classifier] for fold in group]
        yield make_score(
            accuracy=fmean(accuracies),
            accuracy_sd=stdev(accuracies),
            macro_f1=fmean(f1_scores),
            macro_f1_sd=stdev(f1_scores),
            insufficient_folds=sum(not fold.sufficient for fold in group),
        )


def iter_stabilities(folds: Sequence[FoldResult]) -> Iterator[Stability]:
    """Yield the stability of each method on each case. It has no figures if any fold has no answer."""
    for (_, method), group in group_by((fold for fold in folds if fold.method != BASELINE), "case", "method").items():
        make_stability = partial(Stability, table=group[0].table, **group[0].sweep, method=method)
        sets = [set(fold.attributes) for fold in group if fold.attributes is not None]
        if len(sets) < len(group):
            yield make_stability()
            continue
        yield make_stability(
            jaccard=fmean(len(a & b) / len(a | b) if a | b else 1 for a, b in combinations(sets, 2)),
            mean_size=fmean(map(len, sets)),
            insufficient_folds=sum(not fold.sufficient for fold in group),
        )
