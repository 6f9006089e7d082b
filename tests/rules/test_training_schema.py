"""New rows are read by the training table's schema, and nothing is inferred from them."""

import json
import random
from pathlib import Path

import numpy as np
import pandas
import pytest
from samples import FAULTS_DIRECTORY, format_delimited

import satreduce as sr

CLINIC = Path(__file__).parents[2] / "examples" / "data" / "clinic.csv"


@pytest.fixture
def learn_rules(run_cli, tmp_path):
    def write_rules(path, *options):
        assert run_cli("rules", path, *options, "-o", tmp_path / "rules.json")[0] == 0
        return tmp_path / "rules.json"

    return write_rules


@pytest.mark.parametrize(
    ("training", "new_rows", "expected", "accuracy"),
    [
        ("income_train.csv --discretize mdl", "income_new.csv", "high low", None),
        ("income_train.csv --discretize mdl", "income_new_plus1.csv", "high low low", None),
        ("na_train.csv --na=-999 --discretize mdl", "na_train.csv", "low low unknown unknown high high", 1),
        ("flags_train.csv", "flags_new.csv", "p n p", None),
        ("class_first.data --decision first", "class_first_new.data", "p n p", None),
        ("class_first.data --decision first", "class_first.data", "p p n n n", 1),
        ("class_first.data --decision first", "class_first.data --decision first", "p p n n n", 1),
        ("train_test.mat --variable Xtrain,Ytrain", "train_test.mat --variable Xtest,Ytest", "1 2 2 1", 1),
        ("train_test.mat --variable Xtrain,Ytrain", "train_test.mat --variable Xtest", "1 2 2 1", None),
    ],
)
def test_new_rows_are_parsed_by_the_training_schema(training, new_rows, expected, accuracy, learn_rules, run_cli):
    (training_name, *training_options), (name, *options) = training.split(), new_rows.split()
    rules = learn_rules(FAULTS_DIRECTORY / training_name, *training_options)
    result = json.loads(run_cli("predict", rules, FAULTS_DIRECTORY / name, *options, "--json")[1])
    assert (result["predictions"], result["accuracy"], result["unmatched"]) == (expected.split(), accuracy, 0)


def test_the_readers_notes_are_shown(learn_rules, run_cli):
    status, _, error = run_cli(
        "predict", learn_rules(CLINIC, "--discretize", "mdl"), FAULTS_DIRECTORY / "two_sheets.xlsx"
    )
    assert status == 0 and "note: The sheet Jan was read" in error
    with pytest.warns(UserWarning, match="differ only in letter case"):
        sr.RuleClassifier().fit([["red"], ["Red"], ["red"]], list("pqp"))


def test_the_summary_separates_defaulted_rows_from_nearest_rule_votes(read_table_text, write_table_file):
    rules = sr.decision_rules(read_table_text("a,b,d\nu,u,p\nu,v,q\nv,u,q\nv,v,r\nv,u,q\n"))
    result = sr.predict(rules, write_table_file("a,b\nw,w\n", "new.csv"))
    assert result.predictions == ("q",) and (result.unmatched, result.defaulted) == (1, 1)
    assert result.format_summary() == ["Classified: 1 row; 1 met no condition and got the commonest class"]
    [summary] = sr.predict(rules, write_table_file("a,b\nw,w\nu,w\nw,v\n", "new.csv")).format_summary()
    assert "the nearest rules decided 2; 1 met no condition" in summary


# Each entry is a delimiter, the training cells of the classes low and high, and new cells of the same two classes.
COLUMN_STYLES = [
    (";", ["1.200,50", "2.500,00"], ["45.000,25", "60.000,00"], ["1.200", "900,5", "7"], ["50.000", "50 000"]),
    (",", ["1,200.5", "2.125"], ["45,000.25", "60,000"], ["1,200", "50.000", "7"], ["50,000", "5e4"]),
    (";", ["1.5", "2.25"], ["4500.5", "6000"], ["50.000", "7"], ["5000.125", "5000"]),
    ("\t", ["1,5%", "2%"], ["80%", "90,5%"], ["1,250%", "3"], ["85 %", "99,000"]),
    (",", ["False", "False"], ["True", "True"], ["0", "0.0", "FALSE", "no"], ["1", "true", "1.0"]),
    (",", ["0", "0"], ["1", "1"], ["False", "0.0"], ["TRUE", "1e0"]),
    (",", ["no", "no"], ["yes", "yes"], ["0", "false", "NO"], ["1", "True"]),
    (",", ["01/02/2024"] * 2, ["31/01/2024"] * 2, ["1/2/2024", "2024-02-01"], ["31 Jan 2024", "31.1.2024"]),
    (",", ["01/02/2024"] * 2, ["01/31/2024"] * 2, ["1/2/2024", "2024-01-02"], ["2024-01-31"]),
    (",", ["New York"] * 2, ["Rome, Lazio"] * 2, ["new york"], ["ROME, LAZIO"]),
]


@pytest.mark.parametrize(("delimiter", "low", "high", "new_low", "new_high"), COLUMN_STYLES)
def test_a_class_does_not_depend_on_the_other_rows(
    delimiter, low, high, new_low, new_high, learn_rules, write_table_file
):
    rows = [["x", "site", "d"], *([cell, "s", "low"] for cell in low), *([cell, "s", "high"] for cell in high)]
    rules = learn_rules(write_table_file(format_delimited(rows, delimiter)), "--discretize", "mdl")
    classes = dict.fromkeys(low + new_low, "low") | dict.fromkeys(high + new_high, "high")
    rng = random.Random(0)
    samples = [[cell] for cell in classes] + [rng.sample(list(classes), 3) for _ in range(10)]
    for sample in samples:
        for new_rows in ([["x"], *([cell] for cell in sample)], [["site", "X"], *(["s", cell] for cell in sample)]):
            # A word above numbers, such as False above 0, could be a row of units.
            result = sr.predict(rules, write_table_file(format_delimited(new_rows, delimiter), "new.csv"), keep_rows=1)
            assert (list(result.predictions), result.unmatched) == ([classes[cell] for cell in sample], 0)


@pytest.mark.parametrize(
    ("training", "new_rows", "message"),
    [
        ("x,d\n1,p\n2,q\n", "n,x\n1,1\n1,two\n", "row 2, column x: 'two' is not a number"),
        ("x,d\n1,p\n2,q\n", "n,x\n1,inf\n", "row 1, column x: 'inf' is not a number"),
        ("x,d\n0.1,p\n0.2,q\n", "n,x\n1,10%\n", "row 1, column x: '10%' has the sign %"),
        ("x,d\n$1,p\n$2,q\n", "n,x\n1,£1\n", "has the sign £"),
        ("x,d\ntrue,p\nfalse,q\n", "n,x\n1,1\n1,2\n", "row 2, column x: '2' is not true, false, 1 or 0"),
        ("x,d\n2024-01-02,p\n2024-02-01,q\n", "n,x\n1,soon\n", "row 1, column x: 'soon' is not a date"),
        ("x,d\n2024-01-02,p\n2024-02-01,q\n", "n,x\n1,01/02/2024\n", "row 1, column x.*day and month"),
        ("x,d\n1/2/2024,p\n31/1/2024,q\n", "n,x\n1,1/2/2024\n1,1/31/2024\n", "row 1, column x.*row 2 has"),
        ("x,d\n1.5,p\n2.5,q\n", "n;x\n1;50.000\n1;900,5\n", "row 1, column x.*row 2 has '900,5'"),
        ("x,d\n1.5,p\n2.5,q\n", "n;x\n1,5;50.000\n", "row 1, column x.*other columns have ','"),
        ("x,d\n1.5,p\n2.5,q\n", "n;x\n1;1,250\n", "may be 1250 or 1.250"),
        ("x;d\n1;p\n2;q\n", "n;x\n1;50.000\n", "do not record a decimal mark"),
    ],
)
def test_an_invalid_or_ambiguous_cell_is_an_error(training, new_rows, message, read_table_text, write_table_file):
    with pytest.raises(sr.InputError, match=message):
        sr.predict(sr.decision_rules(read_table_text(training)), write_table_file(new_rows, "new.csv"))


def test_typed_numbers_have_no_format_and_keep_missing_tokens():
    rules = sr.decision_rules(sr.read_table(FAULTS_DIRECTORY / "income_train.csv"), discretize="mdl")
    for incomes in ([45.125, 50000.0], ["45,125", 50000], np.array([45.125, 50000], "f4")):
        table = sr.Table.from_frame(pandas.DataFrame({"income": incomes}), no_decision=True)
        assert sr.predict(rules, table).predictions == ("low", "high")
    rules = sr.decision_rules(sr.read_table(FAULTS_DIRECTORY / "na_train.csv", na="-999"), discretize="mdl")
    table = sr.Table.from_arrays([[-999.0], ["-999.0"], [1]], names=["x"])
    assert sr.predict(rules, table).predictions == ("unknown", "unknown", "low")


def test_columns_without_names_are_found_by_position(learn_rules, write_table_file):
    rows = "7,p,red,s\n8,q,blue,s\n9,q,blue,s\n"
    rules = learn_rules(write_table_file(rows), "--no-header", "--decision", 2, "--ignore", "a1")
    for content, options, accuracy in [
        ("5,p,red,s\n", {}, 1),
        ("5,p,red,s\n", {"ignore": "a1"}, 1),
        ("5,red,s\n", {}, None),
        ("red,s\n", {}, None),
        ("a4,a3\ns,red\n", {}, None),
    ]:
        result = sr.predict(rules, write_table_file(content, "new.csv"), **options)
        assert (result.predictions, result.accuracy, result.unmatched) == (("p",), accuracy, 0)
    assert "read as in training: a3, a4" in sr.predict(rules, write_table_file("red,s\n", "new.csv")).notes[0]
    for content, message in [("1,2,3,4,5\n", "5 columns without names"), ("5,6,red,s\n", "training order")]:
        with pytest.raises(sr.InputError, match=message):
            sr.predict(rules, write_table_file(content, "new.csv"))


def test_an_array_takes_the_names_of_the_training_table(weather):
    rules, frame = sr.decision_rules(weather), weather.to_frame()
    table = sr.Table.from_arrays(frame.iloc[:, :-1].to_numpy(), frame.hike.to_numpy())
    assert sr.predict(rules, table).accuracy == sr.predict(rules, weather.take([5, 2])).accuracy == 1
    with pytest.raises(sr.InputError, match="only if the table is given as a path"):
        sr.predict(rules, weather, na="x")


def test_several_decisions_have_an_accuracy(read_table_text, write_table_file):
    rules = sr.decision_rules(read_table_text('a,k,l\nu,0,"x, y"\nv,1,z\n', decision="k,l"))
    new_rows = write_table_file('a,l,k\nu,"X, y",0.0\nv,z,0\nv,?,1\n', "new.csv")
    assert sr.predict(rules, new_rows).accuracy == 0.5


def test_training_rows_and_new_rows_may_be_discretised_in_advance():
    table = sr.read_table(CLINIC)
    binned, cuts = sr.discretize(table, "mdl")
    for rules in (sr.decision_rules(table, discretize=cuts), sr.decision_rules(binned)):
        assert sr.predict(rules, table).fired == sr.predict(rules, binned).fired
        assert sr.predict(rules, table).accuracy == 1
        with pytest.raises(sr.InputError, match="partly within"):
            sr.predict(rules, sr.discretize(table, "uniform:2")[0])


def test_a_nominal_code_keeps_its_spelling(read_table_text, write_table_file):
    rules = sr.decision_rules(read_table_text("code,d\n3.1,p\n4,q\n4,q\n"), nominal="code")
    assert sr.predict(rules, write_table_file("code\n3.1\n3.10\n4.0\n", "new.csv")).fired == ((1,), (), (2,))


@pytest.mark.parametrize("as_frame", [False, True])
@pytest.mark.parametrize(("training_type", "new_type"), [(bool, int), (int, bool), (bool, float), (bool, str)])
def test_the_classifier_treats_true_as_1(training_type, new_type, as_frame):
    training, new = np.array([[1], [1], [0], [0], [0]]).astype(training_type), np.array([[1], [0], [1]])
    wrap = pandas.DataFrame if as_frame else np.asarray
    model = sr.RuleClassifier().fit(wrap(training), list("ppnnn"))
    assert model.predict(wrap(new.astype(new_type))).tolist() == list("pnp")


@pytest.mark.parametrize(
    "convert",
    [
        lambda numbers: [[*row, "word"] for row in numbers.tolist()],
        lambda numbers: [[*row, None] for row in numbers.tolist()],
        lambda numbers: numbers.astype(str),
        lambda numbers: numbers.astype(str).tolist(),
        lambda numbers: pandas.DataFrame(numbers).astype(str),
    ],
)
def test_the_classifier_keeps_numbers_as_numbers(convert):
    training, new = np.random.default_rng(0).random((2, 200, 2))
    model = sr.RuleClassifier().fit(convert(training), training[:, 0] > 0.5)
    assert len(model.rules_) == 2 and model.score(convert(new), new[:, 0] > 0.5) > 0.97


def test_the_classifier_rejects_an_infinite_value():
    numbers = np.random.default_rng(0).random((200, 2))
    model = sr.RuleClassifier().fit(numbers, numbers[:, 0] > 0.5)
    numbers[6, 0] = np.inf
    with pytest.raises(sr.InputError, match="x0 holds measurements, but has 'inf' in row 7"):
        sr.RuleClassifier().fit(numbers, numbers[:, 0] > 0.5)
    with pytest.raises(sr.InputError, match="row 7, column x0: 'inf' is not a number"):
        model.predict(numbers)


def test_the_classifier_does_not_round_long_integers_in_lists():
    rows = [[2**60, 0.5], [2**60 + 1, 0.5]]
    assert sr.RuleClassifier(discretize=None).fit(rows, ["p", "q"]).predict(rows).tolist() == ["p", "q"]
