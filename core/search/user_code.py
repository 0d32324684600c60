"""The few statements of the user's program that a failure depends on, read without running it."""

import ast
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from cudafix.core.system.reading import read_bytes

_IMPORTS = (ast.Import, ast.ImportFrom)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_ASSIGNMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign)
_MOST_FILES = 50


def parse(source: str | bytes) -> ast.Module:
    """Empty for what this Python cannot read."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source)
    except (RecursionError, SyntaxError, ValueError):
        return ast.Module([], [])


def imports(programs: Sequence[ast.Module], folders: Sequence[Path]) -> list[str]:
    """What the programs import as they start, in order, and one module a statement.

    A module of the user's own, in `folders`, is never imported: its imports stand in its place.
    """
    found: list[str] = []
    seen: set[Path] = set()

    def follow(program: ast.Module, here: Path | None) -> None:
        for statement in program.body:
            for module, level, code in _imported(statement):
                places = ([here] if here else []) if level else folders
                files = [file for place in places for file in _files_of(module, place)]
                if not (files or level or module == "__future__"):
                    found.append(code)
                for file in files:
                    if file not in seen and len(seen) < _MOST_FILES:
                        seen.add(file)
                        follow(parse(read_bytes(file)), file.parent)

    for program in programs:
        follow(program, None)
    return list(dict.fromkeys(found))


def statements_behind(program: ast.Module, line: int) -> tuple[list[str], list[str]]:
    """The statement at `line` after those that give it its names: the imports, then the rest."""
    before, failing = _split(program.body, line)
    needed = {name for statement in failing for name in _read_by(statement)}
    chosen = list(failing)
    for statement in reversed(before):
        if not needed.isdisjoint(_bound_by(statement)) or "*" in _bound_by(statement):
            chosen.insert(0, statement)
            needed |= _read_by(statement)
    first = [code for each in chosen for _, level, code in _imported(each) if not level]
    return first, [ast.unparse(each) for each in chosen if not isinstance(each, _IMPORTS)]


def _split(body: list[ast.stmt], line: int) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """The statements that may run before `line`, and those on it, which `;` can make several."""
    here = [each for each in body if _first_line(each) <= line <= (each.end_lineno or 0)]
    before = [each for each in body if (each.end_lineno or 0) < line]
    for statement in here:
        for block in _blocks(statement):
            if _first_line(block[0]) <= line <= (block[-1].end_lineno or 0):
                earlier, failing = _split(block, line)
                # A function runs after the rest of its module, and after what names its class.
                later = body[body.index(statement) + 1 :] * isinstance(statement, ast.FunctionDef)
                return [*before, *later, *earlier], failing
    return before, [part for statement in here for part in _head(statement)]


def _blocks(statement: ast.stmt) -> list[list[ast.stmt]]:
    holders = (statement, *getattr(statement, "handlers", ()))
    blocks = (getattr(each, part, []) for each in holders for part in ("body", "orelse"))
    return [block for block in blocks if block]


def _head(statement: ast.stmt) -> list[ast.stmt]:
    """A statement without the block that it would go on to run."""
    match statement:
        case ast.Return(value=ast.expr() as value) | ast.If(test=value) | ast.While(test=value):
            return [ast.Expr(value)]
        case ast.For(iter=value):
            return [*parse(f"next(iter({ast.unparse(value)}), None)").body]
        case ast.With(items=items):
            return [ast.Expr(item.context_expr) for item in items]
    return [statement]


def _first_line(statement: ast.stmt) -> int:
    return min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ())))


def _read_by(statement: ast.stmt) -> set[str]:
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Load)}


def _bound_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, _IMPORTS):
        return {(each.asname or each.name).partition(".")[0] for each in statement.names}
    if isinstance(statement, _DEFINITIONS):
        return {statement.name}
    if isinstance(statement, _ASSIGNMENTS):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        return {
            node.id for each in targets for node in ast.walk(each) if isinstance(node, ast.Name)
        }
    return set()


def _imported(statement: ast.stmt) -> Iterator[tuple[str, int, str]]:
    """Each module, the dots before its name, and a statement that imports it alone."""
    if isinstance(statement, ast.Import):
        for each in statement.names:
            yield each.name, 0, ast.unparse(ast.Import([each]))
    elif isinstance(statement, ast.ImportFrom):
        yield statement.module or "", statement.level, ast.unparse(statement)


def _files_of(module: str, folder: Path) -> list[Path]:
    parts = module.split(".")
    stems = [folder.joinpath(*parts[:depth]) for depth in range(1, len(parts) + 1) if module]
    files = (file for stem in stems for file in (stem / "__init__.py", Path(f"{stem}.py")))
    return [file for file in files if file.is_file()]
