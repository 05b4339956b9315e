
from bench.unseen.torch_parts import (
    PIXELS,
    SMALL,
    TOKENS,
    WORDS,
    Build,
    of_timm,
    of_transformers,
)

MODELS: dict[str, Build] = {
    "regnety": of_timm("regnety_002"),
    "ghostnet": of_timm("ghostnet_050"),
    "lcnet": of_timm("lcnet_035"),
    "skresnet": of_timm("skresnet18", channels=(16, 32, 64, 128)),
    "mobilevit": of_timm("mobilevit_xxs"),
    "edgenext": of_timm("edgenext_xx_small"),
    "efficientvit": of_timm("efficientvit_b0"),
    "poolformer": of_timm("poolformer_s12"),
    "pvt": of_timm("pvt_v2_b0", depths=(1, 1, 1, 1)),
    "xcit": of_timm("xcit_nano_12_p16_224", depth=2),
    "gmlp": of_timm("gmlp_ti16_224", img_size=64),
    "deit": of_timm("deit_tiny_distilled_patch16_224", depth=2, img_size=64),
    "albert": of_transformers("AlbertModel", TOKENS, **WORDS, embedding_size=32),
    "deberta": of_transformers("DebertaV2Model", TOKENS, **WORDS),
    "mpnet": of_transformers("MPNetModel", TOKENS, **WORDS),
    "gpt2": of_transformers("GPT2Model", TOKENS, n_embd=64, n_layer=2, n_head=4, vocab_size=500, use_cache=False),
    "t5": of_transformers("T5EncoderModel", TOKENS, d_model=64, d_kv=16, d_ff=128, num_layers=2, vocab_size=500),
    "clip": of_transformers("CLIPVisionModel", PIXELS, **SMALL, image_size=64, patch_size=16),
    "yolos": of_transformers("YolosForObjectDetection", PIXELS, **SMALL, image_size=[64, 64], num_detection_tokens=8),
    "ast": of_transformers("ASTModel", (1, 64, 32), **SMALL, max_length=64, num_mel_bins=32),
}
