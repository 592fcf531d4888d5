"""Finding in a program's text where it depends on what a function returns.

`NO_RESULT` refuses most uses by itself. But Monty takes any object as true, and lets a program
catch the error for a missing attribute, so `if refund(...)` would go on as if the refund were made.
"""

import ast
import warnings
from collections.abc import Iterator


def functions_with_tested_results(code: str) -> set[str]:
    """Those whose result is tested at once, or in a variable on a later line."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return set()  # The sandbox reports it.
    tested = [part for node in nodes for part in _tested_in(node)]
    last_test: dict[str, int] = {}
    for name in (part for part in tested if isinstance(part, ast.Name)):
        last_test[name.id] = max(name.lineno, last_test.get(name.id, 0))
    for node in nodes:
        match node:
            case (
                ast.Assign(targets=[ast.Name(id=variable)], value=value)
                | ast.AnnAssign(target=ast.Name(id=variable), value=ast.expr() as value)
            ) if last_test.get(variable, 0) >= value.lineno:
                tested.append(value)
    calls = (part.value if isinstance(part, ast.NamedExpr) else part for part in tested)
    return {c.func.id for c in calls if isinstance(c, ast.Call) and isinstance(c.func, ast.Name)}


def _tested_in(node: ast.AST) -> Iterator[ast.expr]:
    match node:
        case (
            ast.If(test=test) | ast.While(test=test) | ast.IfExp(test=test) | ast.Assert(test=test)
        ):
            yield test
        case ast.UnaryOp(operand=value) | ast.Attribute(value=value) | ast.Compare(left=value):
            yield value
        case ast.BoolOp(values=values) | ast.comprehension(ifs=values):
            yield from values
        case ast.Call(func=ast.Name(id="bool" | "isinstance" | "len"), args=[value, *_]):
            yield value
