"""Architectures for `simplify`."""

from bench.unseen.torch_parts import PIXELS, SMALL, TOKENS, WORDS, Build, of_timm, of_transformers

_PATCHES = {**SMALL, "image_size": 64, "patch_size": 16}

MODELS: dict[str, Build] = {
    "hgnet": of_timm("hgnetv2_b0"),
    "fastvit": of_timm("fastvit_t8"),
    "inceptionnext": of_timm("inception_next_atto"),
    "starnet": of_timm("starnet_s050"),
    "rexnet": of_timm("rexnet_100"),
    "cait": of_timm("cait_xxs24_224", img_size=64, depth=2),
    "mobilevitv2": of_timm("mobilevitv2_050"),
    "mambaout": of_timm("mambaout_femto"),
    "electra": of_transformers("ElectraModel", TOKENS, **WORDS),
    "roformer": of_transformers("RoFormerModel", TOKENS, **WORDS),
    "convbert": of_transformers("ConvBertModel", TOKENS, **WORDS),
    "phi": of_transformers("PhiModel", TOKENS, **WORDS, use_cache=False),
    "dinov2": of_transformers("Dinov2Model", PIXELS, **_PATCHES),
    "neox": of_transformers("GPTNeoXModel", TOKENS, **WORDS, use_cache=False),
    "beit": of_transformers("BeitModel", PIXELS, **_PATCHES),
    "siglip": of_transformers("SiglipVisionModel", PIXELS, **_PATCHES),
}
