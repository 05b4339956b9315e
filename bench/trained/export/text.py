"""Text encoders and classifiers."""

from typing import Any

import transformers

from bench.trained.export.recipe import Recipe, Sample

TOKENS = 32
TEXTS = [
    "The house is wonderful.",
    "Heavy rain closed the road to the airport on Tuesday, and 14 flights were delayed.",
    "The committee met in Geneva last spring to discuss how small farms can adapt to longer droughts, but its "
    "members could not agree on who should pay for new wells, canals and reservoirs in the poorest of the regions.",
]
"""The first two get padded, and the last fills every position."""
QUESTIONS = ["Is it a nice home?", "Why were the flights late?", "Who pays for irrigation?"]


def _tokenized(repository: str, batches: list[list[Any]]) -> list[Sample]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    layout = {"padding": "max_length", "truncation": True, "max_length": TOKENS, "return_tensors": "pt"}
    return [dict(tokenizer(batch, **layout)) for batch in batches]


def _encoder_recipe(model: Any, prefix: str) -> Recipe:
    samples = _tokenized(model.name_or_path, [[prefix + text] for text in TEXTS])
    return Recipe(model, samples, ["last_hidden_state"], padding_mask="attention_mask")


def encoder(repository: str, prefix: str = "") -> Recipe:
    return _encoder_recipe(transformers.AutoModel.from_pretrained(repository), prefix)


def t5_encoder(repository: str) -> Recipe:
    # The dynamo exporter fails on a view in T5's default attention.
    model = transformers.T5EncoderModel.from_pretrained(repository, attn_implementation="eager")
    return _encoder_recipe(model, "translate English to German: ")


def cross_encoder(repository: str) -> Recipe:
    """Scores all the texts against one question, as a batch."""
    samples = _tokenized(repository, [[(question, text) for text in TEXTS] for question in QUESTIONS])
    return Recipe(transformers.AutoModelForSequenceClassification.from_pretrained(repository), samples, ["logits"])
