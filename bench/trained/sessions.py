"""Runs a model with onnxruntime."""

import onnxruntime as ort

from bench.trained.devices.compiled import Tensors


def quiet_options() -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return options


def run_session(session: ort.InferenceSession, samples: list[Tensors]) -> list[Tensors]:
    names = [value.name for value in session.get_outputs()]
    feeds = [{value.name: sample[value.name] for value in session.get_inputs()} for sample in samples]
    return [dict(zip(names, session.run(names, feed), strict=True)) for feed in feeds]
