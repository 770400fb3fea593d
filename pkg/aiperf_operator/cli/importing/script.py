"""Reads a shell script far enough to tell which commands it would run. It runs none of them."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from aiperf_operator.cli.importing.arguments import UNKNOWN, invalid
from aiperf_operator.validate.variables import is_credential

MAX_STEPS = 100_000  # statements, with loops unrolled

_EXPANSION = r"""\$\(\((?:[^()]|\([^()]*\))*+\)\) | \$\((?:[^()]|\((?:[^()]|\([^()]*\))*+\))*+\)
    | \$\{(?:[^{}]|\{[^{}]*\})*+\} | \$(?:[A-Za-z_]\w*+|[\d@*#?$!]) | `[^`]*+`"""
_PART = re.compile(
    rf"""'[^']*+' | "(?:\\.|{_EXPANSION}|[^"\\])*+" | \\. | {_EXPANSION} | \$ | [^\s'"\\$`;&|()<>]++""",
    re.VERBOSE | re.DOTALL,
)
_IN_QUOTES = re.compile(rf"""\\[$`"\\\n] | {_EXPANSION}""", re.VERBOSE)
_TOKEN = re.compile(
    rf"""(?P<nothing> [^\S\n]++ | \\[^\S\n]*+\n | \#[^\n]*+ | [\d&]?[<>]++&?[^\S\n]*+(?:{_PART.pattern})*+ )
    | (?P<sign> && | \|\| | [\n;&|()] ) | (?P<word> (?:{_PART.pattern})++ )""",
    re.VERBOSE | re.DOTALL,
)
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?\s*['"]?(\w+)['"]?([^\n]*\n).*?^\s*\1$""", re.DOTALL | re.MULTILINE)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_PARAMETER = re.compile(r"\$\{?(\w+)(?:\[[@*]\])?(?::?([-=?])(.*))?(?(2)\}|\}?)", re.DOTALL)
_ARRAY = re.compile(r'"?\$\{(\w+)\[@\]\}"?')
_DECLARING = ("export", "local", "readonly", "declare")
_OPENING, _CLOSING = ("for", "while", "until", "if", "case"), ("done", "fi", "esac")
_ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
}


@dataclass(frozen=True)
class _Statement:
    words: list[str]  # as written; an array's items follow its `NAME=(`
    is_conditional: bool


class Shell:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._steps = 0
        self.variables: dict[str, list[str]] = {}  # that the script sets; a plain one has one item
        self._in_doubt: set[str] = set()
        self.guessed: set[str] = set()  # the variables that were read, and that a branch may have changed

    def commands(self, script: str) -> Iterator[list[str]]:
        return self._run(list(_statements(script)), in_branch=False)

    def _run(self, statements: list[_Statement], in_branch: bool) -> Iterator[list[str]]:
        position = 0
        while position < len(statements):
            if (steps := self._steps + 1) > MAX_STEPS:
                raise invalid(f"the script has more than {MAX_STEPS:,} steps")
            self._steps, statement, position = steps, statements[position], position + 1
            if statement.words[0] not in _OPENING:
                yield from self._execute(statement.words, in_branch or statement.is_conditional)
                continue
            end = _end_of_block(statements, position)
            body, position = statements[position:end], end + 1
            match statement.words:
                case ["for", name, "in", *items]:
                    for item in self._fields(items):
                        self.variables[name] = [item]
                        yield from self._run(body, in_branch)
                case [_, *condition]:
                    yield self._fields(condition)
                    yield from self._run(body, in_branch=True)

    def _execute(self, words: list[str], in_branch: bool) -> Iterator[list[str]]:
        if words[0] in _DECLARING:
            words = [word for word in words[1:] if not word.startswith("-")]
        while words and (assignment := _ASSIGNMENT.fullmatch(words[0])):
            name, appends, written = assignment.groups()
            is_array = written == "("
            value, words = (self._fields(words[1:]), []) if is_array else ([self._text(written)], words[1:])
            if in_branch and self._lookup(name):
                self._in_doubt.add(name)
                continue
            before = self.variables.get(name, []) if appends else []
            self.variables[name] = before + value if is_array else ["".join(before + value)]
        if words:
            yield self._fields(words)

    def _fields(self, words: list[str]) -> list[str]:
        fields: list[str] = []
        for word in words:
            if array := _ARRAY.fullmatch(word):
                self.guessed |= self._in_doubt & {array[1]}
                fields += self.variables.get(array[1], [])
            elif span := re.fullmatch(r"\{(\d{1,3})\.\.(\d{1,3})\}", word):
                fields += map(str, range(int(span[1]), int(span[2]) + 1))
            elif word.startswith("$") and _PART.fullmatch(word):
                fields += self._text(word).split()
            else:
                fields.append(self._text(word))
        return fields

    def _text(self, word: str) -> str:
        return "".join(map(self._part, _PART.findall(word)))

    def _part(self, part: str) -> str:
        match part[0]:
            case "'":
                return part[1:-1]
            case '"':
                return _IN_QUOTES.sub(lambda inner: self._part(inner[0]), part[1:-1])
            case "\\":
                return part[1:].strip("\n")
            case "$" | "`" if len(part) > 1:
                return self._expand(part)
        return part

    def _expand(self, expansion: str) -> str:
        if expansion.startswith("$(("):
            formula = re.sub(
                r"\$?\{?([A-Za-z_]\w*)\}?", lambda name: self._lookup(name[1]) or "?", expansion[3:-2]
            )
            try:
                return str(_calculate(ast.parse(formula.strip(), mode="eval").body))
            except (SyntaxError, ValueError, ZeroDivisionError, RecursionError):
                return UNKNOWN
        if not (parameter := _PARAMETER.fullmatch(expansion)):
            return "" if expansion in ("$@", "$*") else UNKNOWN
        name, sign, default = parameter.groups()
        self.guessed |= self._in_doubt & {name}
        value = self._lookup(name)
        if not value and sign in ("-", "="):
            value = _IN_QUOTES.sub(lambda inner: self._part(inner[0]), default).strip("\"'")
            if sign == "=":
                self.variables[name] = [value]
        if value is None:  # an argument of the script, or a variable to ask the user for
            return UNKNOWN if name.isdigit() else f"${{{name}}}"
        return f"${{{name}}}" if is_credential(name, value) else value

    def _lookup(self, name: str) -> str | None:
        return " ".join(self.variables[name]) if name in self.variables else self._environment.get(name)


def _statements(script: str) -> Iterator[_Statement]:
    script = _HERE_DOCUMENT.sub(lambda found: found[2] + "\n" * found[0].count("\n"), script) + "\n"
    words: list[str] = []
    position, in_array, is_conditional = 0, False, False
    while position < len(script):
        if not (token := _TOKEN.match(script, position)):
            raise invalid(f"line {script.count(chr(10), 0, position) + 1} opens a quote that is never closed")
        position, sign = token.end(), token["sign"]
        if token["word"] and (words or token[0] not in ("do", "then", "else", "{", "}")):
            words.append(token[0])
        elif sign == "(" and words and words[-1].endswith("="):
            words[-1], in_array = f"{words[-1]}(", True
        elif sign and (sign == ")" or not in_array):
            if words:
                yield _Statement(words, is_conditional)
            words, in_array, is_conditional = [], False, sign in ("&&", "||")


def _end_of_block(statements: list[_Statement], start: int) -> int:
    depth = 1
    for position in range(start, len(statements)):
        depth += (statements[position].words[0] in _OPENING) - (statements[position].words[0] in _CLOSING)
        if not depth:
            return position
    return len(statements)


def _calculate(node: ast.expr) -> int:
    match node:
        case ast.Constant(value=int(value)):
            return value
        case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
            return _ARITHMETIC[type(sign)](_calculate(left), _calculate(right))
    raise ValueError("not plain arithmetic")
