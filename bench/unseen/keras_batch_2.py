from typing import Any

import numpy as np
from keras import layers, ops

from bench.unseen.keras_parts import IMAGE, Models, classes, conv


def centernet(x: Any) -> Any:
    x = conv(conv(conv(x, 8, strides=2), 16, strides=2), 16, strides=2)
    x = layers.Conv2DTranspose(16, 4, 2, "same", activation="relu")(x)
    heat = layers.Conv2D(3, 1, activation="sigmoid")(x)
    return layers.Concatenate()([heat * layers.MaxPooling2D(3, 1, "same")(heat), layers.Conv2D(4, 1)(x)])


def yolo_head(x: Any) -> Any:
    x = layers.Concatenate()([x[:, row::2, column::2] for row in (0, 1) for column in (0, 1)])
    raw = layers.Reshape((12, 12, 3, 7))(layers.Conv2D(21, 1)(conv(x, 16, strides=2)))
    raw, grid = ops.sigmoid(raw), np.indices((12, 12), np.float32).T.reshape(1, 12, 12, 1, 2) / 12
    boxes = [raw[..., :2] * 2 - 0.5 + grid, ops.square(raw[..., 2:4] * 2), raw[..., 4:]]
    return layers.Reshape((-1, 7))(layers.Concatenate()(boxes))


def bifpn(x: Any) -> Any:
    levels = [conv(x, 16, strides=2)]
    for _ in range(2):
        levels.append(conv(levels[-1], 16, strides=2))
    middle = layers.SeparableConv2D(16, 3, padding="same", activation="silu")
    mixed = middle(0.4 * levels[1] + 0.6 * layers.UpSampling2D()(levels[2]))
    return layers.Conv2D(12, 1)(layers.Add()([mixed, levels[1], layers.MaxPooling2D(3, 2, "same")(levels[0])]))


def fast_scnn(x: Any) -> Any:
    detail = conv(x, 16, strides=2)
    x = conv(detail, 16, strides=2)
    pools = [layers.Resizing(12, 12)(conv(layers.AveragePooling2D(12 // bins)(x), 4, 1)) for bins in (1, 2, 3)]
    x = conv(layers.UpSampling2D(interpolation="bilinear")(layers.Concatenate()([x, *pools])), 16, 1)
    return ops.softmax(layers.Resizing(48, 48)(layers.Conv2D(4, 1)(x + detail)))


def attention_unet(x: Any) -> Any:
    skip = conv(x, 8)
    low = layers.UpSampling2D()(conv(layers.MaxPooling2D()(skip), 16))
    gate = layers.Conv2D(1, 1, activation="sigmoid")(ops.relu(layers.Conv2D(8, 1)(skip) + layers.Conv2D(8, 1)(low)))
    return layers.Conv2D(1, 1, activation="sigmoid")(conv(layers.Concatenate()([skip * gate, low]), 8))


def style_transfer(x: Any) -> Any:
    def block(y: Any, channels: int, strides: int) -> Any:
        y = layers.Conv2D(channels, 3, strides)(ops.pad(y, [(0, 0), (1, 1), (1, 1), (0, 0)], "reflect"))
        return ops.relu(layers.GroupNormalization(channels)(y))

    x = block(x, 8, 2)
    return layers.Conv2D(3, 3, padding="same", activation="tanh")(layers.UpSampling2D()(x + block(x, 8, 1)))


def coordinate_attention(x: Any) -> Any:
    x = layers.Conv2D(16, 3, 2, "same", activation="hard_swish")(x)
    rows, columns = ops.mean(x, 2, keepdims=True), ops.transpose(ops.mean(x, 1, keepdims=True), (0, 2, 1, 3))
    rows, columns = ops.split(conv(layers.Concatenate(1)([rows, columns]), 8, 1), 2, 1)
    gates = [layers.Conv2D(16, 1, activation="sigmoid")(y) for y in (rows, ops.transpose(columns, (0, 2, 1, 3)))]
    return classes(x * gates[0] * gates[1])


def pose(x: Any) -> Any:
    heat = layers.Permute((2, 1))(
        layers.Reshape((144, 5))(layers.Conv2D(5, 1)(conv(conv(x, 8, strides=2), 16, strides=2)))
    )
    places = np.indices((12, 12), np.float32).reshape(2, 144) / 12
    weights = ops.softmax(heat)
    return ops.stack([ops.sum(weights * along, -1) for along in places], -1)


def ds_cnn(x: Any) -> Any:
    x = conv(x, 16, (10, 4), strides=2)
    for _ in range(2):
        x = conv(ops.relu(layers.DepthwiseConv2D(3, padding="same")(x)), 16, 1)
    return layers.Dense(12, activation="softmax")(layers.Flatten()(layers.AveragePooling2D((25, 5))(x)))


def speaker(x: Any) -> Any:
    for rate in (1, 2, 3):
        x = layers.BatchNormalization()(layers.Conv1D(24, 3, dilation_rate=rate, activation="relu")(x))
    return layers.UnitNormalization()(layers.Dense(16)(layers.Concatenate()([ops.mean(x, 1), ops.std(x, 1)])))


def tasnet(x: Any) -> Any:
    coded = layers.Conv1D(16, 16, 8, activation="relu")(x)
    y = layers.PReLU(shared_axes=[1])(layers.DepthwiseConv1D(3, padding="same", dilation_rate=2)(coded))
    return layers.Conv1DTranspose(1, 16, 8)(coded * layers.Conv1D(16, 1, activation="sigmoid")(y))


def conformer(x: Any) -> Any:
    x = layers.Dense(32)(x)
    y = layers.LayerNormalization()(x)
    x = x + layers.MultiHeadAttention(2, 16)(y, y)
    values, gates = ops.split(layers.Dense(64)(layers.LayerNormalization()(x)), 2, -1)
    y = ops.silu(layers.DepthwiseConv1D(7, padding="same")(values * ops.sigmoid(gates)))
    return layers.Dense(20, activation="softmax")(x + layers.Dense(32)(y))


def bidirectional(x: Any) -> Any:
    return layers.Dense(5, activation="softmax")(layers.Bidirectional(layers.LSTM(8, unroll=True))(x))


def noise_gate(x: Any) -> Any:
    x = layers.GRU(12, return_sequences=True, unroll=True)(layers.Dense(12, activation="tanh")(x))
    return layers.Dense(10, activation="sigmoid")(layers.SimpleRNN(8, unroll=True)(x))


def decoder(x: Any) -> Any:
    y = layers.RMSNormalization()(x)
    x = x + layers.GroupQueryAttention(8, 4, 2)(y, y, use_causal_mask=True)
    y = layers.RMSNormalization()(x)
    return x + layers.Dense(32)(layers.Dense(64, activation="silu")(y) * layers.Dense(64)(y))


MODELS: Models = {
    **dict.fromkeys([centernet, yolo_head, bifpn, fast_scnn, attention_unet, style_transfer], IMAGE),
    **dict.fromkeys([coordinate_attention, pose], IMAGE),
    ds_cnn: (49, 10, 1),
    speaker: (40, 20),
    tasnet: (512, 1),
    conformer: (16, 20),
    bidirectional: (6, 8),
    noise_gate: (4, 22),
    decoder: (8, 32),
}
