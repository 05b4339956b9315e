"""Speech recognizers, on sentences that eSpeak NG speaks."""

import ctypes
from functools import cache
from typing import Any

import espeakng_loader
import numpy as np
import torch
import transformers
from scipy.signal import resample_poly

from bench.trained.export import caches
from bench.trained.export.recipe import Recipe, Sample

SENTENCES = ["Turn on the light in the hall.", "What time is the next train?", "Please call my sister at home."]
SAMPLING_RATE = 16_000
SECONDS = 2
WHISPER_CACHE_LENGTH = 8
ESPEAK_SYNCHRONOUS = 2


@cache
def _recordings() -> list[Any]:
    chunks: list[int] = []

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.c_void_p)  # type: ignore[untyped-decorator]
    def collect(wave: Any, count: int, _events: Any) -> int:
        chunks.extend(wave[:count])
        return 0

    espeak = ctypes.CDLL(espeakng_loader.get_library_path())
    rate = espeak.espeak_Initialize(ESPEAK_SYNCHRONOUS, 0, espeakng_loader.get_data_path().encode(), 0)
    espeak.espeak_SetSynthCallback(collect)
    espeak.espeak_SetVoiceByName(b"en-us")
    recordings = []
    for sentence in SENTENCES:
        chunks.clear()
        espeak.espeak_Synth(sentence.encode(), ctypes.c_size_t(len(sentence) + 1), 0, 0, 0, 0, None, None)
        wave = resample_poly(np.array(chunks) / 2**15, SAMPLING_RATE, rate)
        recordings.append(np.pad(wave, (0, SECONDS * SAMPLING_RATE))[: SECONDS * SAMPLING_RATE])
    return recordings


def _features(repository: str) -> list[Sample]:
    extractor = transformers.AutoFeatureExtractor.from_pretrained(repository)
    return [dict(extractor(wave, sampling_rate=SAMPLING_RATE, return_tensors="pt")) for wave in _recordings()]


def ctc_recognizer(repository: str) -> Recipe:
    return Recipe(transformers.AutoModelForCTC.from_pretrained(repository), _features(repository), ["logits"])


def whisper_encoder(repository: str) -> Recipe:
    """Whisper always takes 30 seconds, so its feature extractor pads the speech with silence."""
    model = transformers.WhisperModel.from_pretrained(repository).encoder
    return Recipe(model, _features(repository), ["last_hidden_state"])


def whisper_decoder(repository: str) -> Recipe:
    model = transformers.WhisperForConditionalGeneration.from_pretrained(repository)
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository, language="en", task="transcribe")

    def step_within(sentence: str, features: Sample) -> Sample:
        ids = tokenizer(f" {sentence}", return_tensors="pt")["input_ids"][:, : WHISPER_CACHE_LENGTH + 1]
        earlier = model(**features, decoder_input_ids=ids[:, :-1], use_cache=True).past_key_values
        own, cross = earlier.self_attention_cache, earlier.cross_attention_cache
        return {"input_ids": ids[:, -1:].clone()} | caches.flatten("past", own) | caches.flatten("cross", cross)

    def call(sample: Sample) -> list[Any]:
        own = caches.rebuild("past", sample)
        result = model(
            decoder_input_ids=sample["input_ids"],
            encoder_outputs=(torch.zeros(1, 1, model.config.d_model),),  # Unread: the cross cache stands for it.
            past_key_values=transformers.EncoderDecoderCache(own, caches.rebuild("cross", sample)),
            use_cache=True,
        )
        return [result.logits, *caches.flatten("present", own).values()]

    samples = [step_within(*pair) for pair in zip(SENTENCES, _features(repository), strict=True)]
    return Recipe(model, samples, ["logits", *caches.present_names(samples[0])], call)
