from typing import Any

import keras
import numpy as np
from keras import layers, ops

from bench.unseen.keras_parts import IMAGE, Models, classes, conv


def mobilenet_v2(x: Any) -> Any:
    return keras.applications.MobileNetV2(IMAGE, alpha=0.35, weights=None, classes=10)(x)


def densenet(x: Any) -> Any:
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(conv(x, 16, 7, strides=2)))
    for _ in range(2):
        for _ in range(2):
            x = layers.Concatenate()(
                [x, layers.Conv2D(8, 3, padding="same")(layers.ReLU()(layers.BatchNormalization()(x)))]
            )
        x = layers.AveragePooling2D(2)(conv(x, 16, 1))
    return classes(x)


def inception(x: Any) -> Any:
    x = conv(x, 16, strides=2)
    pooled = conv(layers.AveragePooling2D(3, 1, "same")(x), 8, 1)
    x = layers.Concatenate()([conv(x, 8, 1), conv(conv(x, 8, (1, 7)), 8, (7, 1)), pooled])
    return classes(layers.SeparableConv2D(32, 3, depth_multiplier=2)(x))


def deeplab(x: Any) -> Any:
    x = conv(conv(x, 8, strides=2), 16, strides=2)
    whole = layers.UpSampling2D(12, interpolation="bilinear")(
        conv(layers.GlobalAveragePooling2D(keepdims=True)(x), 8, 1)
    )
    x = layers.Concatenate()([whole, *(conv(x, 8, dilation_rate=rate) for rate in (1, 3, 6))])
    return layers.UpSampling2D(4, interpolation="bilinear")(layers.Conv2D(5, 1)(x))


def cbam(x: Any) -> Any:
    x, shared = conv(x, 16, strides=2), layers.Dense(16)
    channels = shared(layers.GlobalAveragePooling2D()(x)) + shared(layers.GlobalMaxPooling2D()(x))
    x = x * layers.Reshape((1, 1, 16))(ops.sigmoid(channels))
    places = layers.Concatenate()([ops.mean(x, -1, keepdims=True), ops.max(x, -1, keepdims=True)])
    return classes(x * layers.Conv2D(1, 7, padding="same", activation="sigmoid")(places))


def detector(x: Any) -> Any:
    fine = conv(conv(x, 8, strides=2), 16, strides=2)
    coarse = conv(fine, 16, strides=2)
    fine = fine + layers.UpSampling2D()(coarse)
    raw = layers.Concatenate(1)([layers.Reshape((-1, 7))(layers.Conv2D(21, 1)(level)) for level in (fine, coarse)])
    anchors = np.random.default_rng(0).random((raw.shape[1], 2), np.float32)
    return layers.Concatenate()([raw[..., :2] + anchors, ops.exp(raw[..., 2:4]) * anchors, ops.sigmoid(raw[..., 4:])])


def autoencoder(x: Any) -> Any:
    x = layers.Dense(16)(layers.Flatten()(conv(conv(x, 8, strides=2), 8, strides=2)))
    x = layers.Reshape((12, 12, 4))(layers.Dense(576, activation="relu")(x))
    x = layers.Conv2DTranspose(8, 3, 2, "same", activation="leaky_relu")(x)
    return layers.Cropping2D(2)(layers.Conv2DTranspose(3, 4, 2, "same", activation="tanh")(x))


def mixer(x: Any) -> Any:
    x = layers.Reshape((-1, 32))(layers.Conv2D(32, 6, 6)(x))
    tokens = layers.Dense(64, activation="gelu")(layers.Permute((2, 1))(layers.LayerNormalization()(x)))
    x = x + layers.Permute((2, 1))(tokens)
    return classes(x + layers.Dense(32)(layers.Dense(64, activation="gelu")(layers.LayerNormalization()(x))))


def yolo_neck(x: Any) -> Any:
    x = layers.Conv2D(16, 6, 2, "same", activation="silu")(x)
    kept, changed = ops.split(x, 2, -1)
    pools = [layers.Concatenate()([kept, layers.Conv2D(8, 3, padding="same", activation="mish")(changed)])]
    for _ in range(3):
        pools.append(layers.MaxPooling2D(5, 1, "same")(pools[-1]))
    return layers.Conv2D(18, 1)(layers.Concatenate()(pools))


def heartbeat(x: Any) -> Any:
    for _ in range(2):
        longer = layers.Conv1D(16, 15, padding="same")(layers.Conv1D(16, 15, padding="same", activation="relu")(x))
        x = layers.MaxPooling1D(2)(longer + layers.Conv1D(16, 1)(x))
    return classes(x)


def gestures(x: Any) -> Any:
    return layers.Dense(4, activation="softmax")(layers.GRU(16, unroll=True)(layers.Conv1D(8, 5, 5)(x)))


def sensor_attention(x: Any) -> Any:
    x = layers.Dense(32)(x)
    return classes(layers.BatchNormalization()(x + layers.MultiHeadAttention(2, 16)(x, x)))


def anomaly(x: Any) -> Any:
    y = x
    for width in (64, 8, 64):
        y = layers.Dense(width, activation="relu")(y)
    return ops.mean(ops.square(layers.Dense(x.shape[-1])(y) - x), -1)


def pointnet(x: Any) -> Any:
    turn = layers.Reshape((3, 3))(layers.Dense(9)(layers.GlobalMaxPooling1D()(layers.Dense(16, activation="relu")(x))))
    points = layers.Dense(32, activation="relu")(layers.Dot((2, 1))([x, turn]))
    return layers.Dense(10, activation="log_softmax")(layers.GlobalMaxPooling1D()(points))


MODELS: Models = {
    **dict.fromkeys([mobilenet_v2, densenet, inception, deeplab, cbam, detector, autoencoder, mixer, yolo_neck], IMAGE),
    heartbeat: (128, 2),
    gestures: (20, 6),
    sensor_attention: (24, 6),
    anomaly: (128,),
    pointnet: (64, 3),
}
