"""MATLAB and NumPy files: their types, and the selection of attributes and decisions."""

import io

import h5py
import numpy as np
import pytest
from samples import FAULTS_DIRECTORY, SHARED_DIRECTORY, get_cells, needs_shared
from scipy import sparse
from scipy.io import savemat

import satreduce as sr
from satreduce import limits
from satreduce.errors import InputError, LimitError

XOR_ATTRIBUTES = np.array([[0, 0, 0], [0, 1, 0], [1, 0, 1], [1, 1, 1]] * 2, float)
XOR_CLASSES = np.array([[1.0], [2], [2], [1]] * 2)
XOR_TABLE = np.hstack([XOR_ATTRIBUTES, XOR_CLASSES])
X = np.array([[0, 1.5], [1, 0], [0, np.nan]])
ROWS = [["0", "1.5"], ["1", "0"], ["0", "?"]]
Y = np.array([[1], [2], [1]])


def write_classic_mat(**variables):
    content = io.BytesIO()
    savemat(content, variables, do_compression=True)
    return content.getvalue()


def write_v73_mat(**variables):
    def store_value(group, name, value):
        if isinstance(value, dict):
            node = group.create_group(name)
            node.attrs["MATLAB_class"] = np.bytes_("struct")
            for field, item in value.items():
                store_value(node, field, item)
        elif sparse.issparse(value):
            node = group.create_group(name)
            node.update(data=value.data, ir=value.indices.astype("u8"), jc=value.indptr.astype("u8"))
            node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
        elif isinstance(value, str):
            node = group.create_dataset(name, data=np.array([[ord(char)] for char in value], "u2"))
            node.attrs["MATLAB_class"] = np.bytes_("char")
        elif isinstance(value, np.ndarray) and value.dtype == object:
            references_group = group.require_group("#refs#")
            references = [store_value(references_group, str(len(references_group)), cell).ref for cell in value.ravel()]
            node = group.create_dataset(name, data=np.reshape(references, value.shape).T, dtype=h5py.ref_dtype)
        else:
            node = group.create_dataset(name, data=np.atleast_2d(value).T)
        return node

    content = io.BytesIO()
    with h5py.File(content, "w", userblock_size=512) as file:
        for variable, value in variables.items():
            store_value(file, variable, value)
    return b"MATLAB 7.3 MAT-file".ljust(512) + content.getvalue()[512:]


both_versions = pytest.mark.parametrize("write_mat", [write_classic_mat, write_v73_mat])


@both_versions
@pytest.mark.parametrize(
    "variables",
    [
        {"X": X, "Y": Y},
        {"fea": X, "gnd": Y.T, "other": np.eye(4)},
        {"Data": sparse.csc_array(X), "LABEL": sparse.csc_array(Y * 1.0)},
        {"x": X.T, "y": Y},
        {"anything": np.hstack([X, Y]), "count": np.array([[7]])},
        {"X": X, "Y": np.array([["1"], ["2"], ["1"]], object)},
    ],
    ids=lambda variables: ",".join(variables),
)
def test_matlab_variables_are_selected_by_convention(read_table_text, write_mat, variables):
    assert get_cells(read_table_text(write_mat(**variables), "t.bin"))[1:] == [
        [*row, y] for row, y in zip(ROWS, "121", strict=True)
    ]


@both_versions
def test_several_matrices_are_listed(read_table_text, write_mat):
    content = write_mat(train=X, test=X[:2], classes=Y)
    with pytest.raises(InputError, match=r"train \(3 x 2\).*--variable"):
        read_table_text(content, "t.mat")
    assert read_table_text(content, "t.mat", variable="TEST").n_rows == 2
    assert read_table_text(content, "t.mat", variable="train,classes").decision.name == "classes"
    for variable, message in (("test,classes", "same number of rows"), ("tran", "Did you mean 'train'")):
        with pytest.raises(InputError, match=message):
            read_table_text(write_mat(train=X, test=np.eye(2), classes=Y), "t.mat", variable=variable)
    with pytest.raises(InputError, match="--variable"):
        read_table_text(write_mat(A=X, classes=Y), "t.mat")


@both_versions
def test_invalid_matlab_files_are_rejected(read_table_text, write_mat, monkeypatch):
    for content in (write_mat(X=X, Y=Y)[:-40], write_mat(X=X * 1j, Y=Y), b"1 2 3\n" * 30):
        with pytest.raises(InputError, match=r"not a MATLAB file that can be read|X holds complex numbers"):
            read_table_text(content, "t.mat")
    monkeypatch.setattr(limits, "MAX_CELLS", 10**6)
    with pytest.raises(LimitError):
        read_table_text(write_mat(X=sparse.csc_array((10**5, 10**4))), "t.mat")


@needs_shared
@pytest.mark.parametrize("file", ["GLIOMA", "warpAR10P", "Yale", "ORL", "RELATHE"])
def test_wide_tables_have_their_stated_shape(file):
    table = sr.read_table(SHARED_DIRECTORY / "wide" / f"{file}.mat")
    assert (
        f"`{file}.mat` | {table.n_rows:,} x {len(table.attributes):,} |"
        in (SHARED_DIRECTORY / "wide" / "README.md").read_text()
    )


def assert_is_xor(table):
    """Assert that the decision is the first attribute xor the second, and the third is a copy of the first."""
    first, second, third = table.attributes
    assert table.n_rows == 8 and sorted(sr.iter_reducts(table)) == [(first, second), (second, third)]


def make_cell_array(*rows):
    return np.array(rows, object)


def write_npz(**arrays):
    content = io.BytesIO()
    np.savez_compressed(content, **arrays)
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "expected_names"),
    [
        ("categorical_y_v7.mat", "a1 a2 a3 Y"),
        ("categorical_y_v73.mat", "a1 a2 a3 Y"),
        ("table_v7.mat", "p q r kind"),
        ("string_beside_v7.mat", "a1 a2 a3 Y"),
        ("struct.mat", "a1 a2 a3 data.Y"),
        ("cell_with_header.mat", "p q r kind"),
        ("labels_are_names.mat", "p q r kind"),
        ("hdf5_other_header.mat", "a1 a2 a3 Y"),
        ("arrays.npz", "a1 a2 a3 y"),
    ],
)
def test_objects_structs_and_name_vectors_give_the_expected_table(name, expected_names):
    assert_is_xor(table := sr.read_table(FAULTS_DIRECTORY / name))
    assert get_cells(table)[0] == expected_names.split()


@pytest.mark.parametrize("name", ["objects_v7.mat", "objects_v73.mat.gz"])
def test_matlab_objects_are_decoded(name):
    assert_is_xor(table := sr.read_table(FAULTS_DIRECTORY / name, variable="strings"))
    assert set(table.decision.values) == {"löw", "high"}
    table = sr.read_table(FAULTS_DIRECTORY / name, variable="T")
    assert get_cells(table) == [
        ["size", "code", "dose", "day", "kind"],
        ["S", "3.1", "1.5", "2024-01-31 00:00:00", "a"],
        ["L", "3.10", "?", "2024-01-31 00:00:00", "b"],
        ["?", "?", "2", "2024-02-01 00:00:00", "a"],
        ["M", "身高", "2", "2024-02-01 00:00:00", "b"],
    ]
    assert table.columns[0].order == ("S", "M", "L") and table.row_labels == ("r1", "r2", "r3", "r4")
    for variable, message in [
        ("unreadable", r"unreadable\.Y holds an object of class Map"),
        ("unreadable.X", r"unreadable\.Y holds an object of class Map"),
        ("beside", r"beside\.classes \(unreadable: an object of class Map\).*--variable"),
    ]:
        with pytest.raises(InputError, match=message):
            sr.read_table(FAULTS_DIRECTORY / name, variable=variable)
    assert_is_xor(sr.read_table(FAULTS_DIRECTORY / name, variable="beside.M"))


@both_versions
@pytest.mark.parametrize(
    "variables",
    [
        {"X": XOR_ATTRIBUTES, "Y": {"codes": XOR_CLASSES}},
        {"X": XOR_ATTRIBUTES, "Y": {"codes": XOR_CLASSES, "source": "lab"}},
        {"outer": {"inner": {"fea": XOR_ATTRIBUTES, "gnd": XOR_CLASSES}}},
        {"s": {"w": XOR_TABLE[:, :1], "x": XOR_TABLE[:, 1:2], "y": XOR_TABLE[:, 2:3], "z": XOR_CLASSES}},
        {"M": XOR_TABLE, "info": {"label": "run 7"}},
        {"M": XOR_TABLE, "names": make_cell_array(["p", "q", "r", "kind"])},
        {"X": make_cell_array(["p", "q", "r"], *XOR_ATTRIBUTES.tolist()), "Y": XOR_CLASSES},
        {
            "X": make_cell_array(["p", "q", "r"], *XOR_ATTRIBUTES.tolist()),
            "Y": make_cell_array(["kind"], *XOR_CLASSES.tolist()),
        },
        {"raw": make_cell_array(*XOR_TABLE.astype(int).astype(str).tolist())},
        {"X": np.where(XOR_ATTRIBUTES, "on", "off").astype(object), "Y": XOR_CLASSES},
    ],
)
def test_structs_and_cell_arrays(read_table_text, write_mat, variables):
    assert_is_xor(read_table_text(write_mat(**variables), "t.mat"))


def test_a_struct_array_is_a_table(read_table_text):
    records = np.array(list(map(tuple, XOR_TABLE)), [(name, object) for name in "pqrd"])
    assert_is_xor(read_table_text(write_classic_mat(records=records), "t.mat"))
    assert_is_xor(
        read_table_text(write_classic_mat(X=XOR_ATTRIBUTES, Y=np.array(records["d"], [("d", object)])), "t.mat")
    )


@both_versions
@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"X": XOR_ATTRIBUTES, "Y": {"id": XOR_CLASSES, "kind": XOR_CLASSES}}, r"Y\.kind.*--variable"),
        ({"X": XOR_ATTRIBUTES, "info": {"kind": XOR_CLASSES}}, r"info\.kind.*--variable"),
        ({"X": XOR_ATTRIBUTES, "Y": XOR_CLASSES * 1j}, "Y holds complex numbers"),
        ({"X": XOR_ATTRIBUTES, "Y": "pnnppnnp"}, "same number of rows"),
        ({"data": XOR_TABLE, "labels": np.array([[1, 2, 3, 4]])}, "may name the columns"),
        ({"raw": make_cell_array(["hue", "kind"], ["red", "p"], ["blue", "q"])}, "--header or --no-header"),
    ],
)
def test_ambiguous_decision_is_an_error(read_table_text, write_mat, variables, message):
    with pytest.raises(InputError, match=message):
        read_table_text(write_mat(**variables), "t.mat")


@both_versions
def test_header_and_missing_value_options(read_table_text, write_mat):
    content = write_mat(raw=make_cell_array(["hue", "kind"], ["red", "p"], ["blue", "q"]))
    assert read_table_text(content, "t.mat", header=True).attributes == ("hue",)
    assert read_table_text(content, "t.mat", no_header=True).n_rows == 3
    table = read_table_text(write_mat(M=np.array([[-999.0, 1], [2.5, 2]])), "t.mat", na="-999")
    assert get_cells(table)[1:] == [["?", "1"], ["2.5", "2"]] and table.columns[0].numeric


def test_matlab_version_4_is_read(read_table_text):
    savemat(content := io.BytesIO(), {"X": XOR_ATTRIBUTES, "Y": XOR_CLASSES}, format="4")
    assert_is_xor(read_table_text(content.getvalue(), "t.mat"))


@needs_shared
def test_files_that_matlab_wrote():
    directory = SHARED_DIRECTORY / "formats" / "matlab"
    table = sr.read_table(directory / "FeatureTable.mat")
    assert (table.n_rows, len(table.attributes), table.decision.name) == (922, 27, "class")
    table = sr.read_table(directory / "test_string_v7.mat", no_header=True)
    assert get_cells(table)[1] == ["Apple", "Banana", "Cherry"]
    version_7, version_73 = (
        sr.read_table(directory / f"test_table_categorical_{version}.mat", variable="table_categorical")
        for version in ("v7", "v73")
    )
    assert get_cells(version_7) == get_cells(version_73) and version_7.n_rows == 3


def test_numpy_files(read_table_text):
    records = np.array(list(map(tuple, XOR_TABLE)), [(name, "f4") for name in "pqrd"])
    for array in (XOR_TABLE, records, XOR_TABLE.astype(int).astype(str)):
        np.save(content := io.BytesIO(), array)
        assert_is_xor(read_table_text(content.getvalue(), "t.bin"))
    sparse.save_npz(content := io.BytesIO(), sparse.csr_array(XOR_TABLE))
    assert_is_xor(read_table_text(content.getvalue(), "t.npz"))
    content = write_npz(train=XOR_ATTRIBUTES, classes=np.array(list("pnnp") * 2))
    assert_is_xor(read_table_text(content, "t.bin", variable="train,classes"))
    for invalid_content, message in [(content, r"classes \(8 x 1\).*--variable"), (content[:-30], "not a NumPy file")]:
        with pytest.raises(InputError, match=message):
            read_table_text(invalid_content, "t.npz")


def test_nothing_is_unpickled(read_table_text, monkeypatch):
    objects = XOR_CLASSES.astype(object)
    contents = (write_npz(X=XOR_ATTRIBUTES, y=objects), write_npz(X=XOR_ATTRIBUTES, y=XOR_CLASSES, other=objects))
    monkeypatch.delattr("pickle.load")
    with pytest.raises(InputError, match="y holds pickled Python objects"):
        read_table_text(contents[0], "t.npz")
    assert_is_xor(read_table_text(contents[1], "t.npz"))
