"""CSV and text, as programs and spreadsheets save them."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as arrays

import onnxstep
from onnxstep.tensors.files import read_tensors

EXPECTED = [[1234.5, -2], [0.25, 4]]


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, encoding="utf-8"):
        (tmp_path / "a.csv").write_bytes(text.encode(encoding))
        return read_tensors(tmp_path / "a.csv")["a"]

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        "1234.5,-2\n0.25,4",
        "1234.5, -2,\r\n\r\n.25, +4,\r\n,,\r\n",
        "1234.5,-2\r0.25,4\r",
        "  1.2345E+03   -2\n  2.5e-01\t 4\n",
        "1234,5;-2\n0,25;4",
        "1234,5 -2\n0,25 4",
        "1.234,5\t−2\n0,25\t4",
        "1\u00a0234,5;-2\n0,25;4",
        '"1,234.5","-2"\n"0.25","4"',
        '"1234,5",-2\n"0,25",4',
        "sep=|\n1234.5|-2\n0.25|4",
        "# width height\n1234.5 -2\n0.25 4",
        'Run 3; final\nExported on 2024-01-02\n\n"a\n(mm)",b\n1234.5,-2\n0.25,4',
        "Title,,\n,,\n,a,b\n,1234.5,-2\n,0.25,4",
        ",a,b\n0,1234.5,-2\n1,0.25,4",
        ",0,1\n0,1234.5,-2.0\n1,0.25,4.0",
        "0,1\n1234.5,-2.0\n0.25,4.0",
    ],
)
def test_spellings_of_one_table(read, text):
    assert read(text).tolist() == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    assert read("Größe;Länge\n1234,5;-2\n0,25;4", encoding).tolist() == EXPECTED


@pytest.mark.parametrize(
    ("text", "skipped"),
    [
        ("1234.5,-2\n0.25,4\n\n", None),
        ('# a,"b\n1234.5,-2\n#9,9\n0.25,4', "the comments on lines 1, 3"),
        ("1234.5,-2\n\n0.25,4\n,\n", "the empty rows on lines 2, 4"),
        ("Run\n" * 7 + "1234.5,-2\n0.25,4", "the titles on lines 1, 2, 3, 4, 5 and 2 more"),
        (",1234.5,-2\n,0.25,4", "the empty columns at the left"),
    ],
)
def test_whatever_is_skipped_is_reported(read, tmp_path, text, skipped):
    assert read(text).tolist() == EXPECTED
    notes = read_tensors(tmp_path / "a.csv").notes
    assert notes == ([f"In 'a.csv', skipped {skipped}."] if skipped else [])


def test_special_values(read):
    np.testing.assert_array_equal(read("NaN,-inf,TRUE,false"), [[np.nan, -np.inf, 1, 0]])
    assert read("9007199254740993,1").tolist() == [[9007199254740993, 1]]
    assert read("0,1,2\n3,4,5").tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1,2,3\n4,5\n6,7,8", "line 2 has 2 values, where the table has 3"),
        ("1,2\n3,4,5\n6,7", "line 2 has 3 values"),
        ("a,b\n1,2\n3,\n5,6", "line 3, column 'b' is empty"),
        ("1,oops\n3,4\n5,6", "line 1, column 2 has 'oops'"),
        ("oops,2\n3,4\n5,6", "line 1, column 1 has 'oops'"),
        ("1,2\n#N/A,4\n5,6", "line 2, column 1 has '#N/A'"),
        ("1,2\n3,4\nTotal,6", "line 3, column 1 has 'Total'"),
        ("1\t1,234\n2\t3", "'1,234' on line 1 is ambiguous"),
        ("1;1.234\n2;3", "'1.234' on line 1 is ambiguous"),
        ("0,5;1\n0.5;2", "line 2, column 1 has '0.5', but other numbers use ','"),
        ("1;2\n3,4\n5,6", "line 1 has"),
        ("a,b\nNA,NA\n1,2", "line 2, column 'a' has 'NA'"),
        ("NA,NA\n1,2\n3,4", "line 1, column 1 has 'NA'"),
        ("1,2\n,\n3,4", "line 2, column 1 is empty"),
        ('1\n""\n3', "line 2, column 1 is empty"),
        ("1_0,2", "'1_0'"),
        ("a,b\n", "not a number"),
        (" \n\n", "no values"),
    ],
)
def test_refusals_name_the_line(read, text, words):
    with pytest.raises(onnxstep.Error, match=words):
        read(text)


@given(
    arrays.arrays(np.float64, st.tuples(st.integers(1, 4), st.integers(2, 4))),
    st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", "."), ("\t", ","), (" ", ".")]),
    st.sampled_from(["", "{}\n", "Samples of run 3\n\n{}\n"]),
)
def test_any_table_reads_back(read, x, marks, above):
    delimiter, mark = marks
    rows = [delimiter.join(f"{value:.17e}".replace(".", mark) for value in row) for row in x]
    header = delimiter.join("abcd"[: x.shape[1]])
    np.testing.assert_array_equal(read(above.format(header) + "\n".join(rows)), x)
