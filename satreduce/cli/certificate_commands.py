"""The command `verify`, and `minimum` with --certificate."""

import argparse
from dataclasses import replace
from typing import cast

import satreduce as sr
from satreduce.cli.arguments import Commands, add_parser, add_table_arguments, get_solver_options, load_input
from satreduce.cli.output import (
    NOT_A_REDUCT,
    SUCCESS,
    TIME_LIMIT,
    get_progress_callback,
    print_message,
    print_result,
    report_result,
)
from satreduce.cli.reading import READING_OPTIONS, add_option, load_table
from satreduce.cli.writing import check_output
from satreduce.errors import InputError
from satreduce.runtime.deadline import LONG_TIME_LIMIT
from satreduce.runtime.files import is_standard_output
from satreduce.text.names import quote_name


def register_commands(commands: Commands) -> None:
    summary = "check a certificate of a minimum against its table"
    verify = add_parser(commands, "verify", summary, _run_verify)
    verify.set_defaults(has_global_time_limit=True, needs_kernels=False)
    add_option(verify, "certificate FILE", "written by minimum --certificate")
    add_table_arguments(verify)
    add_option(verify, "--jobs N", "threads to use (default: all cores)", type=int)
    help = "default: %(default)g; inf for none"
    add_option(verify, "--time-limit SECONDS", help, type=float, default=LONG_TIME_LIMIT)


def run_certified_minimum(args: argparse.Namespace) -> int:
    """Run `minimum --certificate`. The certificate records the reading options, which `verify` reuses."""
    if is_standard_output(args.certificate):
        raise InputError("--certificate needs a file name.")
    check_output(args.certificate, args)
    table = cast("sr.Table", load_input(args))

    def solve_and_save() -> sr.CertifiedMinimum:
        result = sr.certify_minimum(table, **get_solver_options(args, table, "checkpoint", "scheduler"))
        if result.certificate is None:
            return result
        reading = {option: getattr(args, option) for option in READING_OPTIONS if getattr(args, option)}
        certificate = replace(result.certificate, reading=reading)
        certificate.save(args.certificate)
        return replace(result, certificate=certificate)

    return report_result(solve_and_save, args)


def _run_verify(args: argparse.Namespace) -> int:
    certificate = args.deadline.read_input(lambda: sr.Certificate.load(args.certificate))
    # Read the table as the certificate records, except where the command line overrides that.
    if not any(getattr(args, option) for option in READING_OPTIONS):
        vars(args).update(certificate.reading)
    if args.decision is None and not args.no_decision:
        args.decision, args.no_decision = certificate.decision, certificate.decision is None
    args.ignore = args.ignore or list(map(quote_name, certificate.ignore))
    args.nominal = args.nominal or list(map(quote_name, certificate.options.get("nominal", ())))
    table = load_table(args.table, args)
    verification = sr.verify_certificate(
        certificate, table, time_limit=args.deadline, jobs=args.jobs, progress=get_progress_callback()
    )
    print_result(verification, args)
    if verification.status == "unfinished":
        print_message("nothing is proven or refuted: give a larger --time-limit, or inf for none")
    return {"verified": SUCCESS, "rejected": NOT_A_REDUCT, "unfinished": TIME_LIMIT}[verification.status]
