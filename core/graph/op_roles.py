"""What the ops of all formats do with their operands, as far as the look-ahead and the verifier need to know.

Names are in lower case and without underscores, which makes the formats' spellings meet.
"""

from core.graph.graph import Node

MOVE = frozenset(
    """
    batchtospace batchtospacend broadcast broadcastto cast castlike centercroppad col2im compress concat concatenation
    concatfromsequence convert convertlike depthtospace dropout dynamicupdateslice expand expanddims flatten gather
    gatherelements gathernd identity mirrorpad output pack pad padv2 reshape reverse reversesequence reversev2 roll
    scatter scatterelements scatterelementsupdate scatternd scatterndupdate scatterupdate select selectv2 sequenceat
    sequenceconstruct sequenceinsert shufflechannels slice spacetobatch spacetobatchnd spacetodepth split
    splittosequence splitv squeeze stridedslice tile transpose trilu unpack unsqueeze variadicsplit
    """.split()  # noqa: SIM905 - a list of words
)
"""Pass elements on as they are."""

WEIGHTED = frozenset(
    """
    batchmatmul conv conv2d conv3d convinteger convolution convolutionbackpropdata convtranspose depthwiseconv2d einsum
    fullyconnected gemm groupconvolution groupconvolutionbackpropdata gru grucell grusequence lstm lstmcell
    lstmsequence matmul matmulinteger qlinearconv qlinearmatmul rnn transposeconv unidirectionalsequencelstm
    """.split()  # noqa: SIM905
)
"""Sum products, usually with trained weights."""

CONTINUOUS = frozenset(
    """
    abs acos acosh add addn asin asinh atan atanh attention averagepool averagepool2d avgpool batchnormalization
    batchnorminference celu clamp clip complexabs cos cosh cumsum dft div elu erf exp gelu globalaveragepool
    globallppool globalmaxpool groupnormalization hardsigmoid hardswish hsigmoid hswish imag instancenormalization
    l2normalization l2pool2d layernormalization leakyrelu localresponsenormalization log logistic logsoftmax
    lpnormalization lppool lrn max maximum maxpool maxpool2d mean meanvariancenormalization min minimum mish mul mvn
    neg negative normalizel2 pow power prelu real reciprocal reducel1 reducel2 reducelogsum reducelogsumexp reducemax
    reducemean reducemin reduceprod reducesum reducesumsquare relu relu0to1 relu6 relun1to1 rfft2d rmsnormalization
    rotaryembedding rsqrt scaleddotproductattention selu sigmoid sin sinh softmax softplus softsign sqrt square stft
    sub sum swish tan tanh
    """.split()  # noqa: SIM905
)
"""Move their result little if an operand moves little."""

RESAMPLE = frozenset(("gridsample", "interpolate", "resize", "resizebilinear", "resizenearestneighbor", "upsample"))
"""Continuous in their first operand. The others give sizes or places, which may be rounded."""

READ_SHAPES = frozenset(("randomnormallike", "randomuniformlike", "rank", "shape", "shapeof", "size"))
IGNORE_LAST_BITS = READ_SHAPES | {"isfinite", "isinf", "isnan"}

KEEP_LABELS = frozenset(("cast", "convert", "expanddims", "flatten", "identity", "reshape", "squeeze", "unsqueeze"))
"""Give the same classes or indices in the same order."""

ROUND = frozenset(("ceil", "floor", "floordiv", "floormod", "mod", "round", "sign"))
"""Jump between whole numbers, although their results are floats."""

LOOPS = frozenset(("loop", "scan", "tensoriterator", "while"))

SIZE_PORTS = {
    "range": slice(None),
    **dict.fromkeys(("constantofshape", "fill", "loop"), slice(1)),
    **dict.fromkeys(("broadcast", "broadcastto", "expand", "onehot", "pad", "padv2", "reshape", "tile"), slice(1, 2)),
    **dict.fromkeys(RESAMPLE - {"gridsample"}, slice(1, None)),
}
"""The operands whose values say how large a result is, or how often a body runs."""


def spelling(node: Node) -> str:
    """The op's name as these tables have it. Empty for a custom op."""
    return "" if node.domain else node.op.lower().replace("_", "")
