from typing import Any

import numpy as np
from keras import layers, ops

from bench.unseen.keras_parts import IMAGE, Models, classes, conv


def blazeface(x: Any) -> Any:
    x, found = conv(x, 8, 5, strides=2), []
    for _ in range(2):
        y = layers.Conv2D(x.shape[-1] + 4, 1)(layers.DepthwiseConv2D(5, 2, "same")(x))
        x = ops.relu(y + ops.pad(layers.MaxPooling2D()(x), [(0, 0), (0, 0), (0, 0), (0, 4)]))
        found.append(layers.Reshape((-1, 17))(layers.Conv2D(34, 1)(x)))
    return layers.Concatenate(1)(found)


def nanodet(x: Any) -> Any:
    for channels in (8, 16):
        x = layers.LeakyReLU(0.1)(layers.Conv2D(channels, 3, 2, "same")(x))
    bins = ops.softmax(layers.Reshape((144, 4, 8))(layers.Conv2D(32, 1)(x)))
    sides = ops.sum(bins * np.arange(8, dtype=np.float32), -1)
    return layers.Concatenate()([sides, layers.Reshape((144, 3))(layers.Conv2D(3, 1, activation="sigmoid")(x))])


def lite_raspp(x: Any) -> Any:
    low = layers.Conv2D(8, 3, 2, "same", activation="hard_swish")(x)
    high = conv(conv(low, 16, strides=2), 24, strides=2)
    gate = layers.Conv2D(16, 1, activation="sigmoid")(layers.GlobalAveragePooling2D(keepdims=True)(high))
    x = layers.Conv2D(3, 1)(layers.Resizing(24, 24)(conv(high, 16, 1) * gate)) + layers.Conv2D(3, 1)(low)
    return layers.Resizing(48, 48)(x)


def enet(x: Any) -> Any:
    x = layers.Concatenate()([layers.Conv2D(13, 3, 2, "same")(x), layers.MaxPooling2D()(x)])
    for details in ({"kernel_size": (5, 1)}, {"kernel_size": 3, "dilation_rate": 4}):
        y = layers.PReLU(shared_axes=[1, 2])(layers.Conv2D(4, 1)(x))
        x = layers.ELU()(x + layers.Conv2D(16, 1)(layers.Conv2D(4, padding="same", **details)(y)))
    return layers.Conv2DTranspose(4, 2, 2)(x)


def hourglass(x: Any) -> Any:
    x = conv(layers.Rescaling(2.0, -1.0)(x), 12, 7, strides=2)
    low = conv(layers.MaxPooling2D()(x), 12)
    low = low + layers.UpSampling2D(3)(conv(layers.MaxPooling2D(3)(low), 12))
    return layers.Conv2D(6, 1)(x + layers.UpSampling2D()(low))


def xception(x: Any) -> Any:
    x = conv(x, 8, strides=2)
    for channels in (16, 32):
        y = layers.SeparableConv2D(channels, 3, padding="same")(ops.selu(x))
        x = layers.MaxPooling2D(3, 2, "same")(y) + layers.Conv2D(channels, 1, 2)(x)
    return classes(x)


def mobile_vit(x: Any) -> Any:
    x = conv(conv(x, 8, strides=2), 16, strides=3)
    patches = ops.reshape(ops.transpose(ops.reshape(x, (1, 4, 2, 4, 2, 16)), (0, 2, 4, 1, 3, 5)), (4, 16, 16))
    y = layers.LayerNormalization()(patches)
    patches = patches + layers.MultiHeadAttention(2, 8)(y, y)
    y = ops.reshape(ops.transpose(ops.reshape(patches, (1, 2, 2, 4, 4, 16)), (0, 3, 1, 4, 2, 5)), (1, 8, 8, 16))
    return classes(conv(layers.Concatenate()([x, y]), 16))


def low_light(x: Any) -> Any:
    curves = layers.Conv2D(9, 3, padding="same", activation="tanh")(conv(conv(x, 8), 8))
    for curve in ops.split(curves, 3, -1):
        x = x + curve * (ops.square(x) - x)
    return x


def bc_resnet(x: Any) -> Any:
    x = conv(x, 8, 5, strides=(2, 1))
    for rate in (1, 2):
        y = layers.DepthwiseConv2D((3, 1), padding="same")(x)
        over_time = layers.DepthwiseConv2D((1, 3), padding="same", dilation_rate=(1, rate), activation="silu")
        x = ops.relu(x + y + layers.Conv2D(8, 1)(over_time(ops.mean(y, 1, keepdims=True))))
    return classes(x)


def raw_audio(x: Any) -> Any:
    x = ops.log(ops.abs(layers.Conv1D(16, 80, 16)(x)) + 1.0)
    x = layers.MaxPooling1D(4)(layers.Conv1D(16, 3, activation="relu")(layers.MaxPooling1D(4)(x)))
    return classes(x)


def wavenet(x: Any) -> Any:
    x, skips = layers.Conv1D(8, 1)(x), []
    for rate in (1, 2, 4, 8):
        both = layers.Conv1D(16, 2, padding="causal", dilation_rate=rate)(x)
        skips.append(layers.Conv1D(8, 1)(ops.tanh(both[..., :8]) * ops.sigmoid(both[..., 8:])))
        x = x + skips[-1]
    return layers.Dense(4, activation="softplus")(layers.Add()(skips)[:, -1])


def crnn(x: Any) -> Any:
    x = layers.Reshape((6, -1))(layers.MaxPooling2D((4, 2))(conv(x, 8)))
    x = layers.Bidirectional(layers.GRU(8, return_sequences=True, unroll=True))(x)
    return layers.Dense(11, activation="softmax")(x)


def forecaster(x: Any) -> Any:
    states = layers.LSTM(12, return_sequences=True, unroll=True)(x)
    return layers.Dense(3)(layers.Flatten()(layers.Attention()([states[:, -1:], states])))


def linear_attention(x: Any) -> Any:
    x = layers.Dense(16)(x)
    queries, keys, values = (layers.Dense(16)(x) for _ in range(3))
    summary = ops.matmul(ops.transpose(ops.softmax(keys, 1), (0, 2, 1)), values)
    return classes(layers.LayerNormalization()(x + ops.matmul(ops.elu(queries) + 1.0, summary)))


def keyword_transformer(x: Any) -> Any:
    x = layers.Dense(32)(x) + np.random.default_rng(0).standard_normal((1, 24, 32), np.float32)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(1, 32)(x, x))
    x = layers.LayerNormalization()(x + layers.Dense(32)(layers.Dense(64, activation="gelu")(x)))
    return layers.Dense(12)(x[:, 0])


MODELS: Models = {
    **dict.fromkeys([blazeface, nanodet, lite_raspp, enet, hourglass, xception, mobile_vit, low_light], IMAGE),
    bc_resnet: (20, 32, 1),
    raw_audio: (2000, 1),
    wavenet: (64, 2),
    crnn: (24, 8, 1),
    forecaster: (6, 4),
    linear_attention: (20, 6),
    keyword_transformer: (24, 13),
}
