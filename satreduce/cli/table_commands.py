"""The commands `info`, `reduce` and `cuts`."""

import argparse

import satreduce as sr
from satreduce.cli.arguments import Commands, add_parser, add_solver_command, add_table_arguments, get_solver_options
from satreduce.cli.output import SUCCESS, print_result
from satreduce.cli.reading import add_option, load_table
from satreduce.cli.writing import check_output, report_and_write
from satreduce.io.formats import list_output_formats


def register_commands(commands: Commands) -> None:
    summary = "show how a table is read: columns, roles, classes and consistency"
    add_table_arguments(add_parser(commands, "info", summary, _run_info))
    summary = "write a table restricted to a minimum reduct and the decision"
    reduce = add_solver_command(commands, "reduce", summary, _run_reduce)
    add_option(reduce, "-o/--output FILE", "the file to write, or - for standard output", required=True)
    reduce.add_argument("--format", choices=list_output_formats("table"), help="default: as FILE ends, else csv")
    summary = "find the fewest cuts of the numeric attributes that keep the criterion"
    cuts = add_solver_command(commands, "cuts", summary, _run_cuts)
    cuts.epilog = "Of the problem's options, only --criterion and --missing apply."
    add_option(cuts, "-o/--output FILE", "write the cuts as JSON, for --discretize FILE")


def _run_info(args: argparse.Namespace) -> int:
    print_result(sr.table_info(load_table(args.table, args)), args)
    return SUCCESS


def _run_reduce(args: argparse.Namespace) -> int:
    from satreduce.io.writers import choose_table_format

    format = choose_table_format(args.output, args.format)
    check_output(args.output, args, format)
    table = load_table(args.table, args)
    args.deadline.set_output_format("cell", format)
    return report_and_write(
        lambda: sr.minimum_reduct(table, **get_solver_options(args, table)),
        lambda result: sr.write_reduced(table, result.attributes, args.output, format=format),
        args.output,
        args,
    )


def _run_cuts(args: argparse.Namespace) -> int:
    if args.output is not None:
        check_output(args.output, args)
    table = load_table(args.table, args)
    return report_and_write(
        lambda: sr.minimum_cuts(table, **get_solver_options(args, table)),
        lambda result: result.cuts.save(args.output),
        args.output,
        args,
    )
