"""`python -m bench.unseen.from_keras BATCH FOLDER`, with tensorflow-cpu. Each model comes in float32 and in int8."""

import json
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf


def _converted(model: Any, shape: tuple[int, ...], is_quantized: bool) -> bytes:
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if is_quantized:
        samples = np.random.default_rng(0).standard_normal((8, 1, 1, *shape), np.float32)
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: map(list, samples)
        converter.inference_input_type = converter.inference_output_type = tf.int8
    return bytes(converter.convert())


def main(batch: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    index = {}
    for build, shape in import_module(f"bench.unseen.keras_batch_{batch}").MODELS.items():
        keras.utils.set_random_seed(0)
        x = keras.Input(shape, batch_size=1)
        model = keras.Model(x, build(x))
        for ending, targets in (("f32", ["litert-gpu"]), ("int8", ["ethos-u55", "ethos-u85"])):
            name = f"{build.__name__}_{ending}.tflite"
            (folder / name).write_bytes(_converted(model, shape, ending == "int8"))
            index[name] = {"targets": targets}
    (folder / "index.json").write_text(json.dumps(index, indent=1))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
