"""Repeat the papers' experiments on any tables, and compare each result with the proven minimum.

    python examples/repeat_papers.py DIRECTORY_OR_TABLE... [--times]

Each paper's method runs beside its baselines, under that paper's criterion. The output is Markdown.
A cell is a size, then its gap to the minimum; * marks a set that has a redundant attribute.
"""

import argparse
from pathlib import Path

import satreduce as sr

PAPERS = {
    "Li, Ren and Jin": ("partition", ("dual-dependency", "single-dependency")),
    "Yang and Deng": ("positive-region", ("select-delete", "frequency", "frequency-static")),
    "The entropy paper": ("distribution", ("entropy", "entropy-greedy", "quickreduct")),
}


def iter_table_paths(paths):
    for path in paths:
        yield from sorted([*path.glob("*.csv"), *path.glob("*.csv.gz")]) if path.is_dir() else [path]


def format_range(lower, upper):
    return str(lower) if lower == upper else f"{lower} to {upper}"


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def run_experiment(paths, criterion, methods, args):
    print_row("Table", "Rows x attributes", "Minimum", *methods)
    print("|---" * (3 + len(methods)) + "|")
    reduct_counts, minimum_counts, proven_count = dict.fromkeys(methods, 0), dict.fromkeys(methods, 0), 0
    for path in paths:
        table = sr.read_table(path)
        results = [sr.heuristic_reduct(table, method, criterion=criterion) for method in methods]
        best = sr.minimum_reduct(table, criterion=criterion, time_limit=args.time_limit)
        lower, upper = best.lower_bound, min(result.size for result in [best, *results])
        proven_count += lower == upper
        cells = []
        for result in results:
            is_reduct = sr.check_reduct(table, result.attributes, criterion=criterion, time_limit=0).is_reduct
            reduct_counts[result.method] += is_reduct
            minimum_counts[result.method] += result.size == lower
            gap = f" (+{format_range(result.size - upper, result.size - lower)})" * (result.size > lower)
            seconds = f", {result.seconds:.3f} s" * args.times
            cells.append(f"{result.size}{gap}{'*' * (not is_reduct)}{seconds}")
        print_row(table.name, f"{table.n_rows} x {len(table.attributes)}", format_range(lower, upper), *cells)
    print_row(f"A reduct, of {len(paths)}", "", "", *reduct_counts.values())
    print_row(f"A minimum, of {proven_count} proven", "", "", *minimum_counts.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path, metavar="DIRECTORY_OR_TABLE", help="decision last")
    parser.add_argument("--times", action="store_true", help="add each method's time")
    parser.add_argument("--time-limit", type=float, default=10, help="seconds for each minimum (default: 10)")
    args = parser.parse_args()
    if not (paths := list(iter_table_paths(args.paths))):
        parser.error("found no .csv or .csv.gz file")
    for title, (criterion, methods) in PAPERS.items():
        print(f"\n## {title} ({criterion})\n")
        try:
            run_experiment(paths, criterion, methods, args)
        except sr.SatreduceError as error:
            parser.error(str(error))


if __name__ == "__main__":
    main()
