"""The roles of OpenVINO's layer types, those of old IR included."""

from core.formats.openvino.ops import RESHAPING
from core.graph.roles import OpRoles, Role

ROLES = OpRoles(
    {
        Role.KEEPS_ORDER: (*RESHAPING, "Convert", "Flatten", "Identity"),
        Role.REARRANGES: "Broadcast Slice StridedSlice Transpose",
        Role.MOVES: """BatchToSpace Col2Im Concat ConvertLike DepthToSpace Gather GatherElements GatherND Pad Reverse
            ReverseSequence Roll ScatterElementsUpdate ScatterNDUpdate ScatterUpdate Select ShuffleChannels SpaceToBatch
            SpaceToDepth Split Tile VariadicSplit""",
        Role.WEIGHTED: """Convolution ConvolutionBackpropData Einsum FullyConnected Gemm GroupConvolution
            GroupConvolutionBackpropData GRUCell GRUSequence LSTMCell LSTMSequence MatMul""",
        Role.CONTINUOUS: """Abs Acos Acosh Add Asin Asinh Atan Atanh AvgPool BatchNormalization BatchNormInference Clamp
            Cos Cosh CumSum DFT Elu Erf Exp Gelu GroupNormalization HardSigmoid HSigmoid HSwish Log LogSoftmax LRN
            Maximum MaxPool Minimum Mish MVN Neg Negative NormalizeL2 Power PReLU Reciprocal ReduceL1 ReduceL2
            ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare ReLU ReLU6
            ScaledDotProductAttention Selu Sigmoid Sin Sinh SoftMax SoftPlus SoftSign Sqrt STFT Swish Tan Tanh""",
        Role.RESAMPLES: "GridSample Interpolate",
        Role.ROUNDS: "Ceil Floor FloorMod Mod Round Sign",
        Role.READS_SHAPE: "ShapeOf",
        Role.TESTS_FINITE: "IsFinite IsInf IsNaN",
        Role.UNPACKS: "FakeQuantize Multiply Subtract",
        Role.FROM_0_TO_1: "Sigmoid SoftMax",
        Role.KEEPS_INFINITY: "Abs LogSoftmax MaxPool Sqrt",
        Role.KEEPS_POSITIVE: "ReduceMean ReduceSum Reshape Sqrt Unsqueeze",
        Role.INFINITE_AT_ZERO: "Log",
        Role.CONVOLUTION: "Convolution GroupConvolution",
        Role.TRANSPOSED_CONVOLUTION: "ConvolutionBackpropData GroupConvolutionBackpropData",
        Role.MATMUL: "Gemm MatMul",
        Role.FULLY_CONNECTED: "FullyConnected",
        Role.UNCOUNTED_PRODUCTS: "Einsum GRUSequence LSTMSequence ScaledDotProductAttention",
        Role.CAST: "Convert ConvertLike",
        Role.CAST_LIKE: "ConvertLike",
        Role.EXP: "Exp",
        Role.GRID_SAMPLE: "GridSample",
        Role.IF: "If",
        Role.LOOP: "Loop TensorIterator",
        Role.RESHAPE: "Reshape",
        Role.SHAPE: "ShapeOf",
        Role.SQUEEZE: "Squeeze",
    },
    size_ports={
        "Range": slice(None),
        "Fill Loop": slice(1),
        "Broadcast OneHot Pad Reshape Tile": slice(1, 2),
        "Interpolate": slice(1, None),
    },
)
