"""What the schema calls its operators, and what kind each is."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from core.formats.tflite.roles import COMPARISONS, RESHAPING
from core.graph.graph import Node
from core.graph.operations import Operation

CUSTOM_DOMAIN = "custom"


def names_of(enum: type) -> dict[int, str]:
    return {number: name for name, number in vars(enum).items() if not name.startswith("_")}


BUILTINS = names_of(schema.BuiltinOperator)

# SELECT is not here: its condition runs along the first axis, not the last.
ELEMENTWISE = {
    "ADD": Operation.ADD,
    "SUB": Operation.SUB,
    "MUL": Operation.MUL,
    "DIV": Operation.DIV,
    "POW": Operation.POW,
    "MAXIMUM": Operation.MAX,
    "MINIMUM": Operation.MIN,
    "SQUARED_DIFFERENCE": Operation.SQUARED_DIFFERENCE,
    "PRELU": Operation.PRELU,
    "SELECT_V2": Operation.SELECT,
    **dict.fromkeys(COMPARISONS, Operation.DISCRETE),
    **dict.fromkeys(("LOGICAL_AND", "LOGICAL_OR", "BITWISE_XOR", "RIGHT_SHIFT"), Operation.DISCRETE),
    **dict.fromkeys(("FLOOR_DIV", "FLOOR_MOD"), Operation.DISCRETE),
}
POINTWISE = (
    *("ABS", "CAST", "CEIL", "COS", "DEQUANTIZE", "ELU", "EXP", "FLOOR", "GELU", "HARD_SWISH", "LEAKY_RELU", "LOG"),
    *("LOGICAL_NOT", "LOGISTIC", "NEG", "QUANTIZE", "RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "ROUND", "RSQRT"),
    *("SIGN", "SIN", "SQRT", "SQUARE", "TANH"),
)
REDUCTIONS = ("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL")
CLIPS = {"RELU": (0.0, math.inf), "RELU6": (0.0, 6.0), "RELU_N1_TO_1": (-1.0, 1.0), "RELU_0_TO_1": (0.0, 1.0)}
OPERATIONS = {
    **dict.fromkeys(POINTWISE, Operation.OTHER_UNARY),
    **dict.fromkeys(REDUCTIONS, Operation.OTHER_REDUCTION),
    **dict.fromkeys(CLIPS, Operation.CLIP),
    **dict.fromkeys(RESHAPING, Operation.RESHAPE),
    **dict.fromkeys(("SLICE", "STRIDED_SLICE"), Operation.SLICE),
    **dict.fromkeys(("GATHER", "GATHER_ND"), Operation.GATHER),
    "BROADCAST_TO": Operation.BROADCAST,
    "CONCATENATION": Operation.CONCAT,
    "DEQUANTIZE": Operation.DEQUANTIZE,
    "MEAN": Operation.REDUCE_MEAN,
    "NEG": Operation.NEG,
    "QUANTIZE": Operation.QUANTIZE,
    "SHAPE": Operation.SHAPE,
    "SPLIT": Operation.SPLIT,
    "SQRT": Operation.SQRT,
    "SQUARE": Operation.SQUARE,
    "TANH": Operation.TANH,
    "TRANSPOSE": Operation.TRANSPOSE,
}
"""Of the operators that do not broadcast."""
ACTIVATION = "fusedActivationFunction"
SIZED_BY_DATA = ("WHERE", "UNIQUE", "NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5", "SEGMENT_SUM", "SKIP_GRAM")
SUBGRAPH_FIELDS = (
    *("subgraph", "thenSubgraphIndex", "elseSubgraphIndex", "condSubgraphIndex", "bodySubgraphIndex"),
    *("initSubgraphIndex", "decompositionSubgraphIndex", "comparatorSubgraphIndex", "updateComputationSubgraphIndex"),
    *("branchSubgraphIndices", "calledComputations"),
)
EFFECTFUL = {
    *("VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "DELEGATE", "STABLEHLO_CUSTOM_CALL"),
    *("HASHTABLE", "HASHTABLE_FIND", "HASHTABLE_IMPORT", "HASHTABLE_SIZE"),
    *("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL", "STABLEHLO_RNG_BIT_GENERATOR"),
}

# Any other operator's options are called after it, if it has some.
_OPTIONS_NAMED_OTHERWISE = {
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"), "Pool2D"),
    **dict.fromkeys(REDUCTIONS, "Reducer"),
    **dict.fromkeys(("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL"), "Random"),
    **dict.fromkeys(("MAXIMUM", "MINIMUM"), "MaximumMinimum"),
    "L2_NORMALIZATION": "L2Norm",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNN",
    "CONV_3D_TRANSPOSE": "Conv3D",
}
OPTION_UNIONS = {"builtinOptions": names_of(schema.BuiltinOptions), "builtinOptions2": names_of(schema.BuiltinOptions2)}
_OPTION_TABLES = {
    table.lower(): (field, number, table) for field, tables in OPTION_UNIONS.items() for number, table in tables.items()
}


@dataclass(frozen=True)
class OperatorRecord:
    """A node's `source`. The operator's inputs, outputs and code index are those of the file that was read."""

    operator: Any
    code: Any
    is_new: bool = False


def builtin_number(code: Any) -> int:
    # Old files have only the one-byte field.
    return int(max(code.builtinCode, code.deprecatedBuiltinCode))


def new_code(op: str, version: int) -> Any:
    number = getattr(schema.BuiltinOperator, op)
    in_one_byte = min(number, schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES)
    return schema.OperatorCodeT(deprecatedBuiltinCode=in_one_byte, version=version, builtinCode=number)


def _options_key(op: str) -> str:
    return f"{_OPTIONS_NAMED_OTHERWISE.get(op, op.replace('_', ''))}Options".lower()


def new_operator(op: str, options: dict[str, Any]) -> Any:
    operator = schema.OperatorT()
    key = _options_key(op)
    if options or key in _OPTION_TABLES:
        field, number, table = _OPTION_TABLES[key]
        setattr(operator, f"{field}Type", number)
        setattr(operator, field, getattr(schema, f"{table}T")(**options))
    return operator


def options_of(operator: Any) -> dict[str, Any]:
    options = operator.builtinOptions or operator.builtinOptions2
    fields = vars(options) if options else {}
    return {key: value.tolist() if isinstance(value, np.ndarray) else value for key, value in fields.items()}


def options_seen_by(op: str, operator: Any) -> dict[str, Any]:
    """Empty if the operator carries another one's table, which the runtime passes over."""
    if own := _OPTION_TABLES.get(_options_key(op)):
        field, number, _ = own
        return options_of(operator) if getattr(operator, f"{field}Type") == number else {}
    return {} if op in (*ELEMENTWISE, *POINTWISE) else options_of(operator)


def called_subgraphs(options: dict[str, Any]) -> list[int]:
    given = [options[field] for field in SUBGRAPH_FIELDS if options.get(field) is not None]
    return [index for entry in given for index in (entry if isinstance(entry, list) else [entry])]


def operation_of(node: Node) -> Operation | None:
    """None unless the node is a well-formed operator that broadcasts its operands."""
    operation = None if node.domain else ELEMENTWISE.get(node.op)
    count = 3 if operation is Operation.SELECT else 2
    return operation if len(node.inputs) == len(node.operands) == count and len(node.outputs) == 1 else None
