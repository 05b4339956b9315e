"""Generated TFLite models, judged in LiteRT."""

from bench.differential.subject import Subject
from bench.differential.tflite.along_axes import generate_along_axes
from bench.differential.tflite.graphs import generate
from bench.differential.tflite.runtime import ends, load, show, with_outputs, with_plain_names

SUBJECT = Subject("tflite", generate, load, generate_along_axes, ends, with_outputs, with_plain_names, show=show)
