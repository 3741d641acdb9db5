"""String operators, n-grams and the tokenizer."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_array_equal

import onnxstep
from tests.builders import i64, one_node, run_onnxruntime, run_op

TEXTS = [
    *["", "a", "A", "b", "ab", "aB", "AB", "aab", "a\n", "a\nb", "\n", "a b", "a.b", "a{,2}"],
    *["é", "É", "1", "٣", "_", " ", "\v", "\u00a0", "-", "]", "[", "&", "^", "\\", "😀", "aé"],
    *["i", "I", "\u0130", "\u0131", "a{01}"],
]
PATTERNS = r"""
    \w+ \W \d \D \s \S [\w-] [^\W_] [\D1] [^\S\n] a$\n? (?m)a$\n^b a\z . (?s). a.b a\b.* a\B. \B
    (?i)é a(?i)b a(?i)b|é (?i:a)B (?i)a(?-i)b ((?i)a)b (?i)[a-b]+ (?i)[^a] (?U)a+b a{,2} a{2}b a*?b
    [[:alpha:]]+ [[:^alpha:]] [^[:punct:]a] [[:space:]] \pL+ \p{Lu} \PL \p{^Nd} [\p{Ll}\d] \p{Any}
    \Qa.b\E \Qa\E+b \x61 \x{1F600} \141 [\x41-\x5a]+ []a] [^]a] [[] [a&&b] [a-] [--a] [\]\\^] \-
    (?P<x>a)b (?<x>a)|b a| ] (?i)[a-z] (?i)\x{131} (?i)\W a{01} \p{Latin} \C\C
""".split()  # noqa: SIM905


def strings(values):
    return np.array(values, object)


def assert_like_onnxruntime(op, *inputs, **options):
    model, feed = one_node(op, *inputs, opset=1 if "domain" in options else 20, **options)
    results = zip(onnxstep.run(model, feed).values(), run_onnxruntime(model, feed), strict=True)
    for ours, theirs in results:
        assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_patterns_mean_what_they_do_in_re2(pattern):
    assert_like_onnxruntime("RegexFullMatch", strings(TEXTS), pattern=pattern)


@pytest.mark.parametrize("pattern", [r"(a)\1", "(?=a)a", "a++", "(a", "a)", "[a", r"\p{Elvish}"])
def test_a_pattern_that_we_cannot_run_is_refused(pattern):
    with pytest.raises(onnxstep.Error, match=r"RE2 pattern .* can't be used"):
        run_op("RegexFullMatch", strings(["a"]), pattern=pattern)


def test_nested_repeats_do_not_backtrack():
    y = run_op("RegexFullMatch", strings(["a" * 100, "a" * 100 + "b"]), pattern="(a+)+b")
    assert y.tolist() == [False, True]


def test_concat_broadcasts_and_keeps_rank_zero():
    y = run_op("StringConcat", strings([["a"], ["b"]]), strings(["x", "y"]))
    assert y.tolist() == [["ax", "ay"], ["bx", "by"]]
    assert_array_equal(
        run_op("StringConcat", strings("a"), strings("é")), strings("aé"), strict=True
    )


@pytest.mark.parametrize("attributes", [{}, {"maxsplit": 1}, {"delimiter": " ", "maxsplit": 2}])
def test_split(attributes):
    x = strings([[" a  b c ", "d"], ["e f", "g  "]])
    assert_like_onnxruntime("StringSplit", x, outputs=2, **attributes)


def test_normalizer_changes_case_a_letter_at_a_time():
    x = strings(["Grüße", "ÉTÉ", "ΟΔΟΣ", "ᾳ"])
    upper = run_op("StringNormalizer", x, case_change_action="UPPER", stopwords=["été"])
    assert upper.tolist() == ["GRÜßE", "ΟΔΟΣ", "ᾼ"]
    assert run_op("StringNormalizer", x, case_change_action="LOWER")[2] == "οδοσ"
    with pytest.raises(onnxstep.Error, match="locale 'tr_TR' are not supported"):
        run_op("StringNormalizer", x, case_change_action="UPPER", locale="tr_TR")


@given(
    st.lists(st.integers(0, 3), min_size=1, max_size=12),
    st.sampled_from([(1, 1), (1, 3), (2, 2), (2, 3)]),
    st.integers(0, 3),
    st.sampled_from(["TF", "IDF", "TFIDF"]),
)
def test_ngrams_agree_with_onnxruntime(row, lengths, skips, mode):
    grams = [gram for length in (1, 2, 3) for gram in product(range(3), repeat=length)]
    assert_like_onnxruntime(
        "TfIdfVectorizer",
        i64([row, row[::-1]]),
        mode=mode,
        min_gram_length=lengths[0],
        max_gram_length=lengths[1],
        max_skip_count=skips,
        pool_int64s=[token for gram in grams for token in gram],
        ngram_counts=[0, 3, 3 + 18],
        ngram_indexes=list(range(len(grams))),
        weights=[place / 4 for place in range(len(grams))],
    )


def test_ngram_weights_follow_the_pool_and_not_the_output():
    pool = {"pool_strings": ["a", "b"], "ngram_counts": [0], "ngram_indexes": [2, 0]}
    lengths = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0}
    x = strings(["a", "b", "a", "z"])
    y = run_op("TfIdfVectorizer", x, mode="TFIDF", weights=[10.0, 0.5], **pool, **lengths)
    assert y.tolist() == [1 * 0.5, 0, 2 * 10]


@pytest.mark.parametrize(
    "attributes",
    [
        {"tokenexp": "[a-zA-Z0-9_]+"},
        {"tokenexp": r"\b\w\w+\b", "mark": 1},
        {"tokenexp": "c|ca|cat"},
        {"tokenexp": "ca*(at)*"},
        {"tokenexp": r"^.|\Ba|\Bat\b"},
        {"tokenexp": r"\pL+", "mincharnum": 3},
        {"tokenexp": "."},
        {"separators": [""], "mark": 1},
        {"separators": [" ", r"[,.]"], "mincharnum": 2},
        {"tokenexp": "z"},
        {"tokenexp": r"\pL*"},
    ],
)
def test_tokenizer(attributes):
    x = strings([["a cat, the café.", "cab"], ["", "no  more"]])
    settings = {"mark": 0, "mincharnum": 1, "pad_value": "#"} | attributes
    assert_like_onnxruntime("Tokenizer", x, domain="com.microsoft", **settings)


@pytest.mark.parametrize("shape", [(0,), (2, 0)])
def test_the_tokenizer_adds_no_axis_to_an_empty_input(shape):
    settings = {"mark": 0, "mincharnum": 1, "pad_value": "#", "tokenexp": "a"}
    y = run_op("Tokenizer", np.empty(shape, object), domain="com.microsoft", **settings)
    assert y.shape == shape
