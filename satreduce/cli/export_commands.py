"""The commands that export their result in several formats: `formula`, `graph`, `rules`, `tradeoff`, `predict`."""

import argparse
from functools import partial
from typing import cast

import satreduce as sr
from satreduce.cli.arguments import (
    Commands,
    add_parser,
    add_solver_command,
    add_table_arguments,
    get_problem_options,
    get_solver_options,
    load_input,
)
from satreduce.cli.output import INTERRUPTED, SUCCESS, TIME_LIMIT, clear_progress, print_message, print_notes
from satreduce.cli.reading import add_option, get_reading_options, load_table
from satreduce.cli.study_arguments import add_accuracy_options, get_accuracy_options
from satreduce.cli.writing import add_output_options, report_and_write, resolve_optional_output, resolve_text_output
from satreduce.errors import InputError, Interrupted
from satreduce.io.formats import list_output_formats
from satreduce.queries.exports import StreamedResult
from satreduce.runtime.files import is_standard_output


def register_commands(commands: Commands) -> None:
    summary = "print the absorbed discernibility function"
    formula = add_solver_command(commands, "formula", summary, _run_formula, clauses=True)
    form_options = formula.add_mutually_exclusive_group()
    add_option(form_options, "--reducts", "add the prime-implicant form: the reducts")
    add_option(form_options, "--matrix", "print a small table's discernibility matrix instead")
    summary = "describe or draw the graph of attributes and clauses"
    graph = add_solver_command(commands, "graph", summary, _run_graph, clauses=True)
    summary = "print each row's shortest local reduct as a decision rule"
    rules = add_solver_command(commands, "rules", summary, _run_rules)
    add_option(rules, "--all", "all local reducts of each row")
    add_option(rules, "--minimum", "all the shortest ones")
    add_option(rules, "--max-size K", "all those of at most K attributes", type=int)
    add_option(rules, "--cover", "as few rules as cover the rows")
    add_option(rules, "--min-support N", "only the rules that N rows or more support", type=int)
    help = "approximate rules, which hold for this fraction of the rows that they match; auto learns a few that predict"
    add_option(rules, "--min-confidence P|auto", help)
    summary = "find the set with the highest measure at each size"
    tradeoff = add_solver_command(commands, "tradeoff", summary, _run_tradeoff)
    add_option(tradeoff, "--max-size K", "stop at K attributes", type=int)
    add_accuracy_options(tradeoff, "each size's best set")
    predict = add_parser(commands, "predict", "classify a table's rows by stored rules", _run_predict)
    predict.set_defaults(needs_kernels=False, costs=None, discretize=None)
    add_option(predict, "rules RULES", "written by rules -o FILE.json")
    add_table_arguments(predict)
    parsers = {"formula": formula, "graph": graph, "plot": tradeoff, "rules": rules, "predictions": predict}
    for kind, parser in parsers.items():
        add_output_options(parser, kind)


def _write_result(result: StreamedResult | sr.Predictions, path: str, format: str) -> None:
    """Write `result` to `path`. Its summary is printed as messages, unless standard output already shows it."""
    clear_progress()
    print_notes(result)
    result.write(path, format=format)
    if format == "csv" or not is_standard_output(path):
        for line in result.format_summary():
            print_message(line)


def _run_formula(args: argparse.Namespace) -> int:
    path, format = resolve_text_output(args, "formula")
    if args.matrix and format not in (formats := list_output_formats("matrix")):
        raise InputError(f"the matrix is printed as {', '.join(formats)}, not as {format}.")
    if args.costs and not args.matrix and format not in ("wcnf", "json"):
        raise InputError(f"--costs do not change the formula, and {format} cannot hold them: give --format wcnf.")
    if args.reducts and format in ("dimacs", "wcnf"):
        raise InputError(f"{format} holds only clauses, so it cannot be combined with --reducts.")
    data = load_input(args)
    if args.matrix:
        _write_result(sr.discernibility_matrix(cast("sr.Table", data), **get_problem_options(args, data)), path, format)
        return SUCCESS
    formula = sr.formula(data, reducts=args.reducts, **get_solver_options(args, data))
    args.deadline.set_output_format("clause", format)
    args.deadline.reserve_output_time("clause", formula.clause_count)
    with args.deadline.limit_output():
        _write_result(formula, path, format)
    return SUCCESS


def _run_graph(args: argparse.Namespace) -> int:
    path, format = resolve_optional_output(args, "graph")
    data = load_input(args)
    args.deadline.set_output_format("edge", format)
    compute = partial(sr.covering_graph, data, **get_solver_options(args, data))
    return report_and_write(compute, lambda graph: graph.write(path or "-", format=format), path, args)


def _run_tradeoff(args: argparse.Namespace) -> int:
    path, format = resolve_optional_output(args, "plot")
    table = load_table(args.table, args)
    compute = partial(sr.tradeoff, table, **get_solver_options(args, table, "max_size"), **get_accuracy_options(args))
    return report_and_write(compute, lambda curve: curve.write(path or "-", format=format), path, args)


def _run_rules(args: argparse.Namespace) -> int:
    path, format = resolve_text_output(args, "rules")
    table, deadline = load_table(args.table, args), args.deadline
    deadline.set_output_format("rule", format)
    try:
        names = "all", "minimum", "max_size", "cover", "min_support", "min_confidence"
        rules = sr.decision_rules(table, **get_solver_options(args, table, *names))
    except Interrupted as interruption:
        if is_standard_output(path):
            deadline.expire()
            rules = cast("sr.RulesResult", interruption.result)
            _write_result(rules.truncate_at(deadline.get_output_end_time()), path, format)
        outcome = "the rules so far are shown" if is_standard_output(path) else "nothing was written"
        print_message(f"interrupted; {outcome}")
        return INTERRUPTED
    rules = rules.truncate_at(deadline.get_output_end_time())
    _write_result(rules, path, format)
    if rules.complete and not rules._timed_out:
        return SUCCESS
    print_message("the time limit ended the work; these are the rules so far")
    return TIME_LIMIT


def _run_predict(args: argparse.Namespace) -> int:
    path, format = resolve_text_output(args, "predictions")
    _write_result(sr.predict(args.rules, args.table, **get_reading_options(args)), path, format)
    return SUCCESS
