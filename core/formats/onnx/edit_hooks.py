"""What the editor's changes mean for an ONNX model's functions and opset."""

from collections.abc import Sequence

from core.formats.onnx.function_copies import FunctionCopies
from core.formats.onnx.inference.whole_model import ModelInference
from core.formats.onnx.older_opset import has_op, plan_downgrade
from core.formats.onnx.opset import plan_upgrade
from core.formats.onnx.write import value_info
from core.graph.builder import Builder
from core.graph.dialect import Dialect
from core.graph.edit_hooks import EditHooks
from core.graph.graph import Graph, Node, Value
from core.graph.proposals import Upgrade


class OnnxEditHooks(EditHooks):
    def __init__(
        self,
        roots: Sequence[Graph],
        inference: ModelInference,
        copies: FunctionCopies,
        dialect: Dialect,
        build: Builder,
    ) -> None:
        self._roots, self._inference, self._copies = roots, inference, copies
        self._dialect, self._build = dialect, build

    def note_new_input(self, value: Value, unread: Value) -> None:
        assert value.graph is not None
        value.graph.source.declared[value.name] = value_info(value).type

    def note_removed_input(self, value: Value) -> None:
        assert value.graph is not None
        value.graph.source.fixed.pop(value, None)

    def begin_editing(self) -> None:
        self._copies.split()

    def plan_upgrade(self, version: int) -> Upgrade:
        if version < self._inference.opsets[""]:
            return plan_downgrade(self._roots, version, self._inference, self._dialect)
        return plan_upgrade(self._roots, version, self._inference, self._dialect, self._build)

    def has_op(self, node: Node, version: int) -> bool:
        return has_op(node, version)

    def set_opset(self, version: int) -> None:
        self._inference.opsets[""] = version
