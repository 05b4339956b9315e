"""Generated TFLite models, judged in LiteRT."""

from bench.differential.subject import Subject
from bench.differential.tflite.graphs import generate
from bench.differential.tflite.runtime import load, show

SUBJECT = Subject("tflite", generate, load, show=show)
