"""One step of a decoder, with a cache that the model itself filled from a prompt."""

from typing import Any

import torch
import transformers

from bench.trained.export import caches
from bench.trained.export.recipe import Recipe, Sample
from bench.trained.export.text import TEXTS

CACHE_LENGTH = 32
PROMPTS = ["The capital of France is", TEXTS[1].removesuffix(" delayed."), TEXTS[2]]


def language_model(repository: str) -> Recipe:
    model = transformers.AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token

    def last_step(prompt: str) -> Sample:
        tokens = tokenizer(
            prompt, padding="max_length", truncation=True, max_length=CACHE_LENGTH + 1, return_tensors="pt"
        )
        ids, mask = tokens["input_ids"], tokens["attention_mask"]
        positions = (mask.cumsum(1) - 1).clamp(min=0)
        earlier = model(ids[:, :-1], attention_mask=mask[:, :-1], position_ids=positions[:, :-1], use_cache=True)
        step = {"input_ids": ids[:, -1:].clone(), "attention_mask": mask, "position_ids": positions[:, -1:].clone()}
        return step | caches.flatten("past", earlier.past_key_values)

    def call(sample: Sample) -> list[Any]:
        step = {name: tensor for name, tensor in sample.items() if not name.startswith("past_")}
        result = model(**step, past_key_values=caches.rebuild("past", sample), use_cache=True)
        return [result.logits, *caches.flatten("present", result.past_key_values).values()]

    samples = [last_step(prompt) for prompt in PROMPTS]
    return Recipe(model, samples, ["logits", *caches.present_names(samples[0])], call)
