"""The inputs of the jobs: tables, problem options, time limits and peers."""

import argparse
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec

from markdown_output import print_block

import satreduce as sr
from satreduce.study.running.folds import assign_folds

FUZZY, EUCLIDEAN = {"fuzzy": True}, {"radius": 0.15, "metric": "euclidean"}
EPSILON = {"epsilon": 0.05}
NUMERIC_TABLES = "heart-statlog sonar ionosphere qsar-biodeg spambase"
NOMINAL_TABLES = "promoters dermatology lung_small soybean-large colon sonar-q3 ionosphere-q3 letter optdigits kr-vs-kp"
WIDE_TABLES = "Yale warpAR10P nci9 lymphoma splice waveform-q5"
CLASSIFIER_TABLES = """zoo vote lymphography soybean-large dermatology tic-tac-toe car promoters breast-cancer breast-w
    heart-statlog hepatitis credit-g ionosphere sonar kr-vs-kp mushroom anneal audiology spect"""
FOLD_COUNT = 5
DISTANCE_MODELS = {"Euclidean": EUCLIDEAN, "Fuzzy": FUZZY}
DISTANCE_MODELS |= {f"{label}, epsilon 0.05": options | EPSILON for label, options in DISTANCE_MODELS.items()}
_SMOKE_LIMIT_SECONDS = 1


class MissingRequirementError(Exception):
    """Skips a job. The message names the missing peer or input."""


def require(value, description):
    """Return `value`, or skip the job if it is empty."""
    if not value:
        raise MissingRequirementError(description)
    return value


def require_module(name):
    """Import a module now, so that no timing includes its import."""
    require(find_spec(package := name.partition(".")[0]), f"the Python package `{package}`")
    return import_module(name)


def iter_training_masks(table, seed=0):
    folds = assign_folds(table, FOLD_COUNT, seed)
    return (folds != fold for fold in range(FOLD_COUNT))


def get_table_options(name):
    """Return the discretisation of a wide table that has continuous attributes."""
    return {"discretize": {"Yale": "quantile:3", "warpAR10P": "quantile:3", "ORL": "quantile:5"}.get(name)}


class Settings(argparse.Namespace):
    """The parsed arguments of run.py."""

    def get_limit(self, default_seconds):
        return self.limit or (_SMOKE_LIMIT_SECONDS if self.smoke else default_seconds)

    def list_files(self, directory, pattern):
        """Map the name without extensions to the path of each matching file, subject to `--only`."""
        paths = {path.name.partition(".")[0]: path.absolute() for path in directory.glob(pattern)} if directory else {}
        return {name: paths[name] for name in sorted(paths) if not self.only or name in self.only}

    @cached_property
    def paths(self):
        return self.list_files(self.wide, "*.mat") | self.list_files(self.tables_directory, "*.csv*")

    def select_tables(self, table_names=""):
        """Return those of the space-separated `table_names` that exist, by default all CSV tables.

        A smoke test gets only the one with the smallest file.
        """
        names = table_names.split() or list(self.list_files(self.tables_directory, "*.csv*"))
        present = [name for name in names if name in self.paths]
        require(present, f"one of the tables {', '.join(names)}" if names else "CSV files in TABLES_DIRECTORY")
        if self.smoke:
            return [min(present, key=lambda name: self.paths[name].stat().st_size)]
        if present != names and not self.only:
            print_block(f"Missing tables: {', '.join(name for name in names if name not in present)}.")
        return present

    def iter_tables(self, table_names=""):
        return (sr.read_table(self.paths[name]) for name in self.select_tables(table_names))
