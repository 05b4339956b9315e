"""`python bench/unseen/from_keras.py FOLDER`, with tensorflow-cpu. Each model comes in float32 and in int8."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops

_IMAGE = (48, 48, 3)


def _conv(x: Any, channels: int, kernel: Any = 3, **details: Any) -> Any:
    return layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(channels, kernel, padding="same", **details)(x)))


def _classes(x: Any) -> Any:
    pool = layers.GlobalAveragePooling2D if len(x.shape) == 4 else layers.GlobalAveragePooling1D
    return layers.Dense(10, activation="softmax")(pool()(x))


def mobilenet_v2(x: Any) -> Any:
    return keras.applications.MobileNetV2(_IMAGE, alpha=0.35, weights=None, classes=10)(x)


def densenet(x: Any) -> Any:
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(_conv(x, 16, 7, strides=2)))
    for _ in range(2):
        for _ in range(2):
            x = layers.Concatenate()(
                [x, layers.Conv2D(8, 3, padding="same")(layers.ReLU()(layers.BatchNormalization()(x)))]
            )
        x = layers.AveragePooling2D(2)(_conv(x, 16, 1))
    return _classes(x)


def inception(x: Any) -> Any:
    x = _conv(x, 16, strides=2)
    pooled = _conv(layers.AveragePooling2D(3, 1, "same")(x), 8, 1)
    x = layers.Concatenate()([_conv(x, 8, 1), _conv(_conv(x, 8, (1, 7)), 8, (7, 1)), pooled])
    return _classes(layers.SeparableConv2D(32, 3, depth_multiplier=2)(x))


def deeplab(x: Any) -> Any:
    x = _conv(_conv(x, 8, strides=2), 16, strides=2)
    whole = layers.UpSampling2D(12, interpolation="bilinear")(
        _conv(layers.GlobalAveragePooling2D(keepdims=True)(x), 8, 1)
    )
    x = layers.Concatenate()([whole, *(_conv(x, 8, dilation_rate=rate) for rate in (1, 3, 6))])
    return layers.UpSampling2D(4, interpolation="bilinear")(layers.Conv2D(5, 1)(x))


def cbam(x: Any) -> Any:
    x, shared = _conv(x, 16, strides=2), layers.Dense(16)
    channels = shared(layers.GlobalAveragePooling2D()(x)) + shared(layers.GlobalMaxPooling2D()(x))
    x = x * layers.Reshape((1, 1, 16))(ops.sigmoid(channels))
    places = layers.Concatenate()([ops.mean(x, -1, keepdims=True), ops.max(x, -1, keepdims=True)])
    return _classes(x * layers.Conv2D(1, 7, padding="same", activation="sigmoid")(places))


def detector(x: Any) -> Any:
    fine = _conv(_conv(x, 8, strides=2), 16, strides=2)
    coarse = _conv(fine, 16, strides=2)
    fine = fine + layers.UpSampling2D()(coarse)
    raw = layers.Concatenate(1)([layers.Reshape((-1, 7))(layers.Conv2D(21, 1)(level)) for level in (fine, coarse)])
    anchors = np.random.default_rng(0).random((raw.shape[1], 2), np.float32)
    return layers.Concatenate()([raw[..., :2] + anchors, ops.exp(raw[..., 2:4]) * anchors, ops.sigmoid(raw[..., 4:])])


def autoencoder(x: Any) -> Any:
    x = layers.Dense(16)(layers.Flatten()(_conv(_conv(x, 8, strides=2), 8, strides=2)))
    x = layers.Reshape((12, 12, 4))(layers.Dense(576, activation="relu")(x))
    x = layers.Conv2DTranspose(8, 3, 2, "same", activation="leaky_relu")(x)
    return layers.Cropping2D(2)(layers.Conv2DTranspose(3, 4, 2, "same", activation="tanh")(x))


def mixer(x: Any) -> Any:
    x = layers.Reshape((-1, 32))(layers.Conv2D(32, 6, 6)(x))
    tokens = layers.Dense(64, activation="gelu")(layers.Permute((2, 1))(layers.LayerNormalization()(x)))
    x = x + layers.Permute((2, 1))(tokens)
    return _classes(x + layers.Dense(32)(layers.Dense(64, activation="gelu")(layers.LayerNormalization()(x))))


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
    return _classes(x)


def gestures(x: Any) -> Any:
    return layers.Dense(4, activation="softmax")(layers.GRU(16, unroll=True)(layers.Conv1D(8, 5, 5)(x)))


def sensor_attention(x: Any) -> Any:
    x = layers.Dense(32)(x)
    return _classes(layers.BatchNormalization()(x + layers.MultiHeadAttention(2, 16)(x, x)))


def anomaly(x: Any) -> Any:
    y = x
    for width in (64, 8, 64):
        y = layers.Dense(width, activation="relu")(y)
    return ops.mean(ops.square(layers.Dense(x.shape[-1])(y) - x), -1)


def pointnet(x: Any) -> Any:
    turn = layers.Reshape((3, 3))(layers.Dense(9)(layers.GlobalMaxPooling1D()(layers.Dense(16, activation="relu")(x))))
    points = layers.Dense(32, activation="relu")(layers.Dot((2, 1))([x, turn]))
    return layers.Dense(10, activation="log_softmax")(layers.GlobalMaxPooling1D()(points))


_MODELS: dict[Callable[[Any], Any], tuple[int, ...]] = {
    **dict.fromkeys(
        [mobilenet_v2, densenet, inception, deeplab, cbam, detector, autoencoder, mixer, yolo_neck], _IMAGE
    ),
    heartbeat: (128, 2),
    gestures: (20, 6),
    sensor_attention: (24, 6),
    anomaly: (128,),
    pointnet: (64, 3),
}


def _converted(model: Any, shape: tuple[int, ...], is_quantized: bool) -> bytes:
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if is_quantized:
        samples = np.random.default_rng(0).standard_normal((8, 1, 1, *shape), np.float32)
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: map(list, samples)
        converter.inference_input_type = converter.inference_output_type = tf.int8
    return bytes(converter.convert())


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    index = {}
    for build, shape in _MODELS.items():
        keras.utils.set_random_seed(0)
        x = keras.Input(shape, batch_size=1)
        model = keras.Model(x, build(x))
        for ending, targets in (("f32", ["litert-gpu"]), ("int8", ["ethos-u55", "ethos-u85"])):
            name = f"{build.__name__}_{ending}.tflite"
            (folder / name).write_bytes(_converted(model, shape, ending == "int8"))
            index[name] = {"targets": targets}
    (folder / "index.json").write_text(json.dumps(index, indent=1))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
