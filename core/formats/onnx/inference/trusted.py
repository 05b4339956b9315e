"""The ops whose sizes are taken from ONNX's own inference, since onnxruntime gives the same at every size.

Of any other op, ONNX tells us only the type and the rank.
"""

from core.formats.onnx.ops import POINTWISE, SEEDED

_LIKE_AN_OPERAND = (
    *("Identity", "Neg", "Reciprocal", "CastLike", "BitCast", "Swish", "Expm1", "Log1p", "EyeLike", "Trilu"),
    *("Softmax", "LogSoftmax", "Hardmax", "CumSum", "CumProd", "LogCumSumExp", "ReverseSequence", "RotaryEmbedding"),
    *("BatchNormalization", "InstanceNormalization", "LayerNormalization", "RMSNormalization", "GroupNormalization"),
    *("LpNormalization", "LRN", "MeanVarianceNormalization", "Scatter", "ScatterElements", "ScatterND"),
    *("TensorScatter", "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"),
)
_REARRANGING = (
    *("Transpose", "Gather", "GatherElements", "GatherND", "Split", "DepthToSpace", "SpaceToDepth", "OneHot", "TopK"),
    *("Compress", "NonZero", "Col2Im", "CenterCropPad", "GridSample", "AffineGrid", "RoiAlign", "MaxRoiPool"),
)
_REDUCING = (
    *("ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean", "ReduceMin"),
    *("ReduceProd", "ReduceSum", "ReduceSumSquare", "ArgMax", "ArgMin", "Det", "Size"),
    *("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool", "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"),
)
_LAYERS = ("Gemm", "MatMulInteger", "QLinearMatMul", "RNN", "GRU", "LSTM", "Attention", "NonMaxSuppression")
_UNPACKING = ("SequenceAt", "ConcatFromSequence", "OptionalGetElement", "SequenceLength", "OptionalHasElement")
_SIGNALS = ("DFT", "HannWindow", "HammingWindow", "BlackmanWindow", "MelWeightMatrix")

SIZED_BY_ONNX = frozenset(
    (*POINTWISE, *SEEDED, *_LIKE_AN_OPERAND, *_REARRANGING, *_REDUCING, *_LAYERS, *_UNPACKING, *_SIGNALS, "Constant")
)
