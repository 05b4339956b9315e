"""Reads an example: Python expressions over tensors."""

import ast
import zlib
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from core.graph.shapes import Shape
from core.graph.tensor import Array

_OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Pow: "pow"}
DYNAMIC_SIZE = 2
"""Stands for a named size, where a format needs a number."""


class UnspeltError(Exception):
    """The format has no way to write the example."""


class Speller(ABC):
    """Writes one model. A tensor is whatever its methods return, other than a number, a list or None."""

    @abstractmethod
    def input(self, name: str, shape: Shape) -> Any: ...

    @abstractmethod
    def constant(self, array: Array) -> Any: ...

    @abstractmethod
    def call(self, function: str, *arguments: Any, **keywords: Any) -> Any: ...

    @abstractmethod
    def finish(self, result: Any) -> bytes: ...

    def spell(self, text: str) -> bytes:
        names: dict[str, Any] = {}
        *statements, last = ast.parse(text).body
        for statement in statements:
            assert isinstance(statement, ast.Assign)
            names[ast.unparse(statement.targets[0])] = self._evaluate(statement.value, names)
        assert isinstance(last, ast.Expr)
        return self.finish(self._evaluate(last.value, names))

    def _evaluate(self, expression: ast.expr, names: dict[str, Any]) -> Any:
        def value(inner: ast.expr) -> Any:
            return self._evaluate(inner, names)

        match expression:
            case ast.Name(name):
                return names[name]
            case ast.Subscript(ast.Name(name), dims):
                listed = dims.elts if isinstance(dims, ast.Tuple) else [dims]
                shape = tuple(dim.id if isinstance(dim, ast.Name) else ast.literal_eval(dim) for dim in listed)
                names[name] = self.constant(numbers_for(name, shape)) if name[0] == "w" else self.input(name, shape)
                return names[name]
            case ast.List(elements):
                return list(map(value, elements))
            case ast.UnaryOp(ast.USub(), operand) if not isinstance(operand, ast.Constant):
                return self.call("neg", value(operand))
            case ast.BinOp(left, operator, right):
                return self.call(_OPERATORS[type(operator)], value(left), value(right))
            case ast.Call(ast.Name(function), arguments, keywords):
                given = list(map(value, arguments))
                return self.call(function, *given, **{str(word.arg): value(word.value) for word in keywords})
        return ast.literal_eval(expression)


def numbers_for(name: str, shape: Shape) -> Array:
    sizes = [dim if isinstance(dim, int) else DYNAMIC_SIZE for dim in shape]
    return np.random.default_rng(zlib.crc32(name.encode())).standard_normal(sizes, np.float32)
