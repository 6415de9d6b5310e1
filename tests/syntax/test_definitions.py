"""Functions, distributions, includes and the library."""

import math

import pytest

from ppl.errors import ModelError, Source
from ppl.syntax import Library, names, parse, substitute, unparse
from ppl.syntax.items import read_file
from ppl.syntax.library import standard_sources
from ppl.syntax.limits import MOST_CHARACTERS
from ppl.syntax.tree import Function, Parameter


def define(text, folder=None):
    return parse(Source("m.bug", text + "\nmodel {}"), folder)[0].definitions


def test_a_distribution():
    (d,) = define(
        """# Not documentation.

        # Waiting time,
        # in hours.
        distribution dwait(rate, w[], P[,]) {
          alias dw  alias dw2
          requires rate > 0 && (w > 0 && P > 0)
          requires rate < 9 || rate > 10
          support real(0, Inf)
          let z = rate * x
          logpdf -z + log(rate) + dim(P)[1]
          quantile (logp - logq) * Pi
        }"""
    )
    assert d.doc == "Waiting time,\nin hours."
    assert d.parameters == (Parameter("rate", 0), Parameter("w", 1), Parameter("P", 2))
    assert [unparse(r) for r in d.requires] == [
        "rate > 0",
        "w > 0",
        "P > 0",
        "rate < 9 || rate > 10",
    ]
    assert (d.support, d.lower.value, d.lower.position, d.upper.value) == (
        "real",
        0,
        None,
        math.inf,
    )
    assert {keyword: unparse(node) for keyword, node in d.clauses.items()} == {
        "logpdf": "-(rate * x) + log(rate) + dim(P)[1]",
        "quantile": "(logp - logq) * Pi",
    }
    library = Library([d])
    assert library.distributions("dw2") == [d]
    assert d.aliases == ("dw", "dw2")
    assert {"dwait", "dw"} <= set(library.distribution_names()) - set(library.function_names())
    assert library.functions("dwait") == []


def test_definite_support_has_no_bounds():
    (d,) = define("distribution d(R[,]) { support definite like R logpdf 0 }")
    assert (d.support, d.lower.value, d.upper.value) == ("definite", -math.inf, math.inf)


def test_each_written_random_call_is_one_draw():
    (f,) = define(
        "function f() { let z = standard_normal(); c(z, z, standard_normal(), g(1), g(1)) }"
    )
    z, same, other, g, equal = f.body.args
    assert z is same
    assert z != other
    assert g == equal


def test_lets_stay_shared():
    lets = " ".join(f"let a{k + 1} = a{k} * a{k}" for k in range(15))
    f, g = define(f"function f(a0, b) {{ {lets} a15 }} function g(b) {{ b }}")
    body = substitute(f.body, {"a0": g.body})
    assert body.args[0] is body.args[1]
    assert names(body) == {"b"}
    assert body == substitute(f.body, {"a0": g.body}) != f.body


def test_includes_are_relative_and_may_form_cycles(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "m.bug").write_text("model {}")
    (tmp_path / "lib/a.bug").write_text('include "b.bug" function a() { 1 }', "utf-8-sig")
    (tmp_path / "lib/b.bug").write_text('include "a.bug" include "../m.bug" function b() { 2 }')
    found = define('include "lib/a.bug" include "lib/b.bug"', tmp_path)
    assert [d.name for d in found] == ["a", "b"]


@pytest.mark.parametrize(
    ("path", "text", "message"),
    [
        ("a.bug", "\nmodel {}", "a.bug:2: an included file can hold only"),
        ("a.bug", "var x", "a.bug:1: an included file can hold only"),
        ("a.bug", " " * MOST_CHARACTERS, "longer than"),
        ("b.bug", "", "there is no file"),
        (".", "", "there is no file"),
        ("a\0", "", "there is no file"),
    ],
    ids=range(6),
)
def test_bad_includes(tmp_path, path, text, message):
    (tmp_path / "a.bug").write_text(text)
    with pytest.raises(ModelError, match=message):
        define(f'include "{path}"', tmp_path)


def test_a_users_definition_hides_the_standard_one_of_its_arity():
    own = define("function logit(p) { p } function logit(p, q) { q } function cloglog(p, q) { q }")
    library = Library(own)
    assert library.functions("logit") == list(own[:2])
    assert [len(f.parameters) for f in library.functions("cloglog")] == [1, 2]
    assert Library().functions("logit")[0] is Library().functions("logit")[0] is not own[0]


def test_the_lazy_index_agrees_with_parsing_whole_files():
    library, expected = Library(), set()
    for definition in (d for source in standard_sources() for d in read_file(source)):
        is_function = isinstance(definition, Function)
        find = library.functions if is_function else library.distributions
        for name in definition.spellings:
            assert (definition.span, definition.doc) in [(d.span, d.doc) for d in find(name)]
            expected.add(name)
    assert "dnorm" in expected
    assert expected == {*library.function_names(), *library.distribution_names()}
