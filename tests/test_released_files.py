"""Files that releases wrote, one of each format version."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest
from samples import FAULTS_DIRECTORY

import satreduce as sr
from satreduce.study.running.store import RunStore

RELEASED = Path(__file__).parent / "released"
EXAMPLES = Path(__file__).parents[1] / "examples"


def test_certificate_1(run_cli):
    status, stdout, _ = run_cli("verify", RELEASED / "certificate-1.json", EXAMPLES / "weather.csv")
    assert status == 0 and "Option costs: wind = 5/2" in stdout


def test_certificate_1_of_a_table_in_which_na_was_a_word(run_cli):
    assert run_cli("verify", RELEASED / "certificate-1-with-na.json", RELEASED / "with_na.csv")[0] == 0


def test_cuts_1():
    cuts = sr.discretize(sr.read_table(EXAMPLES / "flats.csv"), "quantile:3")[1]
    assert sr.Cuts.load(RELEASED / "cuts-1.json") == cuts and len(cuts) > 2


def test_runs_1(tmp_path):
    path = shutil.copy(RELEASED / "runs-1.jsonl", tmp_path)
    with closing(RunStore(path)) as store:
        assert [len(record["attributes"]) for record in store.records.values()] == [3, 4]
    assert sr.compare(EXAMPLES / "weather.csv", "frequency", store=path).runs[0].size == 4
    assert Path(path).read_bytes().startswith((RELEASED / "runs-1.jsonl").read_bytes())


def test_rules_without_a_version(run_cli):
    status, stdout, _ = run_cli("predict", RELEASED / "rules-0.1.0.json", EXAMPLES / "weather.csv")
    assert status == 0 and stdout.endswith("accuracy 1\n")


def test_rules_1():
    assert sr.predict(RELEASED / "rules-1.json", sr.read_table(EXAMPLES / "data" / "clinic.csv")).accuracy == 1


def test_rules_2():
    predictions = sr.predict(RELEASED / "rules-2.json", FAULTS_DIRECTORY / "income_new.csv")
    assert predictions.predictions == ("high", "low")


@pytest.mark.parametrize(
    ("name", "new_rows", "options", "expected", "accuracy"),
    [
        ("flags_train", "flags_new.csv", {}, "pnp", None),
        ("class_first", "class_first_new.data", {}, "pnp", None),
        ("class_first", "class_first.data", {}, "ppnnn", 1),
        ("train_test", "train_test.mat", {"variable": "Xtest,Ytest"}, "1221", 1),
    ],
)
def test_rules_1_are_migrated(name, new_rows, options, expected, accuracy):
    result = sr.predict(RELEASED / f"rules-1-{name}.json", FAULTS_DIRECTORY / new_rows, **options)
    assert ("".join(result.predictions), result.accuracy) == (expected, accuracy)


def test_rules_1_do_not_guess_a_number_format(write_table_file):
    rules = RELEASED / "rules-1-income_train.json"
    for name in ("income_new.csv", "income_new_plus1.csv"):
        with pytest.raises(sr.InputError, match=r"row 1, column income: '50.000' may be 50.000 or 50000"):
            sr.predict(rules, FAULTS_DIRECTORY / name)
    for content in ("income;age\n50000;30\n900,50;30\n", "income,age\n50000,30\n1.125,30\n"):
        assert sr.predict(rules, write_table_file(content)).predictions == ("high", "low")


def test_certificate_2():
    assert sr.verify_certificate(RELEASED / "certificate-2.json", sr.read_table(EXAMPLES / "weather.csv"))
