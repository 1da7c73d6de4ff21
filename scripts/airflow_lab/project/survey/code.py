"""Reads Python files as calls, strings and imports, with constants and environment variables filled in."""

import ast
import re
import warnings
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from airflow_lab.project.survey import files
from airflow_lab.project.survey.variables import UNKNOWN

# The value last given to each name, innermost function first.
Scope = ChainMap[str, ast.expr]
NOTHING = ast.Constant(None)
# Names can refer to each other in a circle.
MOST_STEPS = 8
PASSES_ON = ("str", "int", "quote", "quote_plus", "Path")


@dataclass(frozen=True)
class Call:
    """A call, or a dictionary such as default_args, which has no name."""

    file: Path
    # With its module where that is known, such as "psycopg2.connect".
    name: str
    arguments: list[str]
    keywords: dict[str, str]

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]


@dataclass
class Code:
    calls: list[Call] = field(default_factory=list)
    strings: list[tuple[Path, str]] = field(default_factory=list)
    imports: set[str] = field(default_factory=set)
    unreadable: list[Path] = field(default_factory=list)

    def imported(self, *modules: str) -> bool:
        return any(name == module or name.startswith(f"{module}.") for name in self.imports for module in modules)

    @property
    def queues(self) -> set[str]:
        # Message brokers have a `queue` too.
        tasks = r"|dict|task(\..*)?|.*\.task(\..*)?|.*(Operator|Sensor)|.*\.(partial|override)"
        named = {call.keywords.get("queue", "") for call in self.calls if re.fullmatch(tasks, call.name)}
        return {name for name in named if re.fullmatch(r"[\w.-]+", name)} - {"default"}


def dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else "?"


def assignments(statements: Iterable[ast.AST]) -> Iterator[tuple[str, ast.expr]]:
    """Also those in classes and in blocks such as `with DAG(...)`, but not those in functions."""
    for node in statements:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                yield dotted(target).rpartition(".")[2], node.value
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield from assignments([*getattr(node, "body", []), *getattr(node, "finalbody", [])])


def parameters(function: ast.FunctionDef | ast.AsyncFunctionDef) -> dict[str, ast.expr]:
    given = function.args
    names = [argument.arg for argument in (*given.posonlyargs, *given.args, *given.kwonlyargs)]
    defaults = dict(zip(reversed(names), reversed([*given.defaults, *given.kw_defaults]), strict=False))
    return {name: defaults.get(name) or NOTHING for name in names}


class Values:
    """Works out the text of an expression, with UNKNOWN for each part that only running it would tell."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment

    def follow(self, node: ast.expr, scope: Scope, steps: int) -> ast.expr:
        """From a name, or an item of a dictionary, to the expression that it was given."""
        if steps > MOST_STEPS:
            return NOTHING
        if isinstance(node, ast.Name | ast.Attribute):
            name = node.id if isinstance(node, ast.Name) else node.attr
            return self.follow(scope.get(name, NOTHING), scope, steps + 1)
        if isinstance(node, ast.Subscript) and not dotted(node.value).endswith("environ"):
            items = self.items(node.value, scope, steps + 1)
            return self.follow(items.get(self.text(node.slice, scope, steps + 1), NOTHING), scope, steps + 1)
        return node

    def items(self, node: ast.expr, scope: Scope, steps: int = 0) -> dict[str, ast.expr]:
        """The entries of a dictionary or the keywords of a call, with those that ** brings in."""
        node = self.follow(node, scope, steps)
        pairs: list[tuple[object, ast.expr]] = []
        if isinstance(node, ast.Dict):
            pairs = [
                (key and getattr(key, "value", ""), value) for key, value in zip(node.keys, node.values, strict=True)
            ]
        elif isinstance(node, ast.Call):
            pairs = [(keyword.arg, keyword.value) for keyword in node.keywords]
        found: dict[str, ast.expr] = {}
        for key, value in pairs:
            found |= self.items(value, scope, steps + 1) if key is None else {str(key): value}
        return found

    def text(self, node: ast.expr, scope: Scope, steps: int = 0) -> str:
        def of(part: ast.expr) -> str:
            return self.text(part, scope, steps + 1)

        match self.follow(node, scope, steps):
            case ast.Constant(value=str() | int() as value):
                return str(value)
            case ast.JoinedStr(values=parts):
                return "".join(map(of, parts))
            case ast.FormattedValue(value=part):
                return of(part)
            case ast.BinOp(left=left, op=ast.Add() | ast.Div() as operator, right=right):
                return of(left) + ("/" if isinstance(operator, ast.Div) else "") + of(right)
            case ast.BoolOp(op=ast.Or(), values=parts):
                return next((value for value in map(of, parts) if value not in ("", UNKNOWN)), UNKNOWN)
            case ast.Subscript(slice=name):
                return self.environment.get(of(name), UNKNOWN)
            case ast.Call(func=function, args=[first, *rest], keywords=keywords):
                called = dotted(function)
                default = next(iter([*rest, *(k.value for k in keywords if "default" in (k.arg or ""))]), NOTHING)
                if called.endswith(("getenv", "environ.get")):
                    return self.environment.get(of(first)) or of(default)
                if called.endswith("Variable.get"):
                    return self.environment.get(f"AIRFLOW_VAR_{of(first).upper()}") or of(default)
                if called.rpartition(".")[2] in PASSES_ON:
                    return of(first)
        return UNKNOWN


class Reader:
    """Adds one file's calls, strings and imports to `code`."""

    def __init__(self, code: Code, values: Values, file: Path) -> None:
        self.code, self.values, self.file = code, values, file
        self.full_names: dict[str, str] = {}

    def visit(self, node: ast.AST, scope: Scope) -> None:
        if isinstance(node, ast.Name) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            return
        if isinstance(node, ast.Import | ast.ImportFrom):
            self.add_import(node)
            return
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            # Of `self.conn_id = conn_id`, only the parameter's default says anything.
            own = {name: value for name, value in assignments(node.body) if dotted(value) != name}
            scope = scope.new_child(parameters(node) | own)
        if isinstance(node, ast.Constant | ast.JoinedStr | ast.BinOp | ast.Call):
            value = self.values.text(node, scope)
            if value.strip(f"{UNKNOWN}/"):
                self.code.strings.append((self.file, value))
                # Its parts would mislead: the default of a variable that is set, say.
                return
        if isinstance(node, ast.Call | ast.Dict):
            self.add_call(node, scope)
        for child in ast.iter_child_nodes(node):
            self.visit(child, scope)

    def add_import(self, node: ast.Import | ast.ImportFrom) -> None:
        module = f"{'.' * node.level}{node.module or ''}." if isinstance(node, ast.ImportFrom) else ""
        for alias in node.names:
            self.code.imports.add(module + alias.name)
            self.full_names[alias.asname or alias.name] = module + alias.name

    def add_call(self, node: ast.Call | ast.Dict, scope: Scope) -> None:
        name, arguments = "", []
        if isinstance(node, ast.Call):
            first, dot, rest = dotted(node.func).partition(".")
            name = self.full_names.get(first, first) + dot + rest
            arguments = [self.values.text(argument, scope) for argument in node.args]
        keywords = {key: self.values.text(value, scope) for key, value in self.values.items(node, scope).items()}
        self.code.calls.append(Call(self.file, name, arguments, keywords))


def read(folders: Iterable[Path], environment: Mapping[str, str]) -> Code:
    code, trees = Code(), {}
    for path in dict.fromkeys(path for folder in folders for path in files.walk(folder, ".py")):
        try:
            with warnings.catch_warnings(action="ignore"):
                trees[path] = ast.parse(files.read(path))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            code.unreadable.append(path)
    constants = {path: dict(assignments(tree.body)) for path, tree in trees.items()}
    # Imports are not traced: a name that a file does not set is looked up in the files that it imports from,
    # and then among the upper-case names of all files.
    by_module: dict[str, dict[str, ast.expr]] = {}
    for path, names in constants.items():
        by_module.setdefault(path.parent.name if path.stem == "__init__" else path.stem, {}).update(names)
    anywhere = {name: value for names in constants.values() for name, value in names.items() if name.isupper()}
    for path, tree in trees.items():
        imports = " ".join(ast.unparse(node) for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom))
        near = [by_module[word] for word in re.findall(r"\w+", imports) if word in by_module]
        try:
            Reader(code, Values(environment), path).visit(tree, ChainMap(constants[path], *near, anywhere))
        except RecursionError:
            code.unreadable.append(path)
    return code


def queues_named(folders: Iterable[Path]) -> set[str]:
    """The queues that tasks in these folders name, besides `default`."""
    return read(folders, {}).queues
