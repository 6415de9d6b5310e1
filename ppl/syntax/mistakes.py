"""Explains, in plain words, why a text does not parse."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Set

from ppl.errors import ModelError, Source, Span
from ppl.syntax.brackets import open_at, unbalanced

WRAP_IN_MODEL = "put the statements inside model { ... }"

_COMMENT_OR_STRING = re.compile(r'#[^\r\n]*|/\*.*?(?:\*/|\Z)|"[^"\r\n]*"', re.DOTALL)
_WORD = re.compile(r"[\w.]{1,40}|<-|[<>=!]=|&&|\|\||%[*/]?%|.", re.DOTALL | re.ASCII)
_HERE = "\0"  # marks where the parser stopped
_REACH = 300  # characters either side of that place that the patterns below can see

_PLAIN = {
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"),
    **dict.fromkeys("\u2018\u2019\u201c\u201d", '"'),
    **dict.fromkeys("\u02dc\u223c", "~"),
    **dict.fromkeys("\u00b7\u00d7\u2217", "*"),
    **{"\u02c6": "^", "\u2190": "<-", "\u2260": "!=", "\u2264": "<=", "\u2265": ">="},
}

# Each slip is a pattern for the text around `@`, where the parser stopped; a message; a hint.
_Slips = tuple[tuple[str, str, str], ...]

_OUTSIDE_BLOCKS: _Slips = (
    (
        r"@(list\s*\(|\w+\[[\s,\d]*\]\s+\w+\[)|(?i:@(data|inits?)\b[^{}]{0,40}\blist\s*\()"
        r"|\bdata\s+@list\b",
        "data or starting values cannot be in the model file",
        "move them to a file of their own, and give that after the model",
    ),
    (
        r"@[\w.]+\s*(<-|=)\s*(function|nimbleCode|\")|@(cat|sink|writeLines|library)\s*\(",
        "this is R code around a model",
        "keep only the model itself, written as model { ... }",
    ),
    (r"@\{\\rtf", "this is a rich text file", "save the model as plain text"),
    (r"\A\s*@\{\s*\"", "this looks like data, not a model", "give the model first, then the data"),
    (
        r"@(parameters|transformed|generated)\b",
        "this looks like a Stan program",
        "ppl reads the BUGS language of JAGS and WinBUGS",
    ),
    (r"\b(model|data)[\s;]*@", "a { must follow model or data", WRAP_IN_MODEL),
    (r"\binclude\s*@", "include needs a path in double quotes", 'write include "file.bug"'),
    (
        r"\}[\s;]*@(for\s*\(|[\w.]+\s*(~|<-|=|\[|\())",
        "this statement is outside the model block",
        "look for a } too many above it",
    ),
    (r"\A\s*@", "the model does not begin with model {", WRAP_IN_MODEL),
)

_INSIDE_BLOCKS: _Slips = (
    (
        r"\b(if|while)\s*\([^{}~\n]*@|@else\b|\belse\s*@|\bif\s*\([^{}~]*\)\s*@",
        "the BUGS language has no if, else or while",
        "choose between values with ifelse(condition, a, b), or loop over only the cases you want",
    ),
    (r"@<\s+-", "<- has a space in it", "write <- with no space"),
    (
        r"[(,][^()~\n;]*@<-[^\n]*\)",
        "<- is an assignment, and cannot be inside an expression",
        "to compare with a negative number, leave a space: a < -1",
    ),
    (
        r"\bfor\s*\([^()]*@(=|<-)|\bfor\s*(\(\s*\w*\s*|\s\s*)@",
        "cannot read this loop",
        "write for (i in 1:N) { ... }",
    ),
    (
        r"\bfor\s*\([^{}~]*\)\s*@[A-Za-z]",
        "the body of a loop needs braces",
        "write for (i in 1:N) { ... }",
    ),
    (
        r"[(,]\s*[\w.]+\s*@=(?!=)",
        "arguments cannot be given by name",
        "give them in order, as in dnorm(mean, precision), where precision is 1 / sd^2; "
        "to compare, write ==",
    ),
    (
        r"~\s*[\w.]+\s*@|~\s*@",
        "~ must be followed by a distribution and its arguments",
        "write x ~ dnorm(0, 1), or use <- for a computed value",
    ),
    (
        r"~\s*T\s*\([^~]*\([^~]*@",
        "cannot read this truncation",
        "write the bounds after the distribution: dnorm(0, 1) T(0, )",
    ),
    (
        r"\b[TIC]\s*\([^~\n]*@",
        "cannot read these bounds",
        "write x ~ dnorm(0, 1) T(lower, upper): bounds follow a distribution, once",
    ),
    (
        r"\b(log|logit|probit|cloglog)\s*\([^()]*\)\s*@~",
        "a link function cannot stand on the left of ~",
        "use two statements, as in z ~ dnorm(0, 1) and log(x) <- z",
    ),
    (
        r"~[^~=<\n]*\)\s*@[-+*/^]",
        "a distribution cannot be part of an expression",
        "give the random quantity a name with ~, then compute with it using <-",
    ),
    (r"\)\s*@~", "the left of ~ must be a variable", "an index takes square brackets: y[i]"),
    (
        r"[-+*/^]\s*\n[^\n~<=]*@(~|<-|=)",
        "this statement runs on from the one before",
        "the line above ends with an operator: finish it",
    ),
    (r"\)\s*[TIC]\[[^\n]*\s*@", "bounds take round brackets", "write T(lower, upper)"),
    (r"\]\s*@\[", "there are two sets of indices", "write x[i, j], not x[i][j]"),
    (r"@[&|](?![&|])", "& and | are not operators", "write && for and, || for or"),
    (
        r"@%(?![*/]?%)|@//|/@/",
        "this is not an operator",
        "comments begin with #; the remainder is %%",
    ),
    (r"[<>][^,()~\n]*\w\s*@[<>](?!-)", "comparisons cannot be chained", "write a < b && b < c"),
    (r"@[\"']", "a model cannot contain quoted text", "use numbers for categories"),
    (
        r"\d@[A-Za-z(]|\b\d+[A-Za-z]\w*\s*@|\)\s*@\(",
        "an operator is missing",
        "write products with *, as in 2 * x",
    ),
    (
        r"\blet\b[^{}]*[^-+*/^=(,\s]\s*@\}",
        "the function has no result after its lets",
        "if the result begins with - or (, end the let before it with ;",
    ),
)


def diagnose(source: Source, position: int, expected: Set[str]) -> ModelError:
    """The error for a parser that stopped at `position`, wanting one of some terminals."""
    text = source.text
    if "\0" in text or text.startswith("CDOo"):
        return ModelError(
            "this is not a plain text file",
            source.name,
            "open an .odc document in WinBUGS or OpenBUGS (or any other in its own program), "
            "and save the model as plain text in UTF-8",
        )
    word = match[0] if (match := _WORD.match(text, position)) else ""
    span = Span(source, position, position + len(word))
    if not word:
        end = len(text.rstrip())
        span = Span(source, max(end - 1, 0), end)
    elif not (word.isascii() and word.isprintable()):
        return _strange_character(word, span)
    if text.startswith("/*", position):
        return ModelError("this comment is never closed", span, "end it with */")

    code = _COMMENT_OR_STRING.sub(_blank, text)
    around = f"{code[:position].rstrip(' ')[-_REACH:]}{_HERE}{code[position : position + _REACH]}"
    if code[position - 1 : position] == " ":
        around = around.replace(_HERE, " " + _HERE)
    if error := unbalanced(source, code, position):
        return error
    opened = open_at(code, position)
    inside = code[opened[-1]] if opened else ""
    message = f"did not expect {word} here" if word else "the text ends too soon"
    end = len(code[:position].rstrip())
    if inside == "{" and "RBRACE" not in expected and "\n" in code[end:position]:
        span, message = Span(source, end - 1, end), "this statement is not finished"
    for pattern, slip, hint in _INSIDE_BLOCKS if inside else _OUTSIDE_BLOCKS:
        if re.search(pattern.replace("@", _HERE), around):
            return ModelError(slip, span, hint)
    return ModelError(message, span, _expectation(inside, expected))


def _blank(match: re.Match[str]) -> str:
    """Spaces in place of a comment or of what is inside a string, so that offsets stay true."""
    if match[0].startswith('"'):
        return f'"{" " * (len(match[0]) - 2)}"'
    return re.sub(r"[^\n]", " ", match[0])


def _strange_character(character: str, span: Span) -> ModelError:
    plain = _PLAIN.get(character) or unicodedata.normalize("NFKC", character)
    if character == "\ufffd":
        hint = "the file is not in UTF-8: retype this character, or save the file as UTF-8"
    elif plain.isascii() and plain.isprintable():
        hint = f"type {plain.strip() or 'a plain space'} in its place; "
        hint += "text pasted from Word, a PDF or a web page often has such characters"
    elif character.isalpha():
        hint = "names have only the letters a to z and A to Z, digits, . and _"
    else:
        hint = "delete it"
    name = unicodedata.name(character, "control character").lower()
    return ModelError(f"a model cannot contain U+{ord(character):04X} ({name})", span, hint)


def _expectation(inside: str, expected: Set[str]) -> str:
    if not inside:
        if "NAME" in expected:
            return "a name should come next"
        return "a file holds var, data { ... }, model { ... }, distribution, function and include"
    if "NUMBER" in expected:
        return "a number, a name or ( should come next"
    if inside != "{":
        return "look for a missing comma or operator before it"
    if "_ARROW" in expected:
        return (
            "a statement is x ~ distribution(...) or x <- value; is an operator missing before it?"
        )
    return "a statement, which begins with a name, or a } should come next"
