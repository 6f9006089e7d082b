"""The checkpoint of a query, which is tied to the identity of its problem."""

from collections.abc import Iterator
from contextlib import contextmanager

from satreduce.errors import InputError
from satreduce.problem.problems import Problem, TableProblem
from satreduce.runtime.checkpoint.scope import NO_CHECKPOINT, CheckpointScope, schema
from satreduce.runtime.files import PathLike


@contextmanager
def open_checkpoint(
    problem: Problem, path: PathLike | None, command: str, *query_options: bool | int | None
) -> Iterator[CheckpointScope]:
    """Yield the root scope of the checkpoint at `path`, which is written periodically and on any exit."""
    if path is None:
        yield NO_CHECKPOINT
        return
    if not problem.constraint.is_monotone:
        raise InputError("--checkpoint needs a monotone definition: the exhaustive search stores no state.")
    from satreduce.problem.identity import compute_identity
    from satreduce.runtime.checkpoint.file import CheckpointFile

    identity = compute_identity(problem, problem.cuts if isinstance(problem, TableProblem) else None)
    if identity.data_sha256 is None:
        raise InputError("a checkpoint needs a table or clauses: it could not tell if a test has changed.")
    stored_identity = schema.Identity(
        command=command, engine=problem.context.engine, query_options=list(query_options), **identity._asdict()
    )
    file = CheckpointFile(path, stored_identity)
    problem.checkpoint_notes = file.notes
    try:
        yield CheckpointScope(file)
        file.save_if_due(force=True)
    finally:
        file.write_snapshot()
