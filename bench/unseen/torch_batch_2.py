from torch import nn

from bench.unseen.torch_parts import (
    PIXELS,
    SMALL,
    TOKENS,
    WORDS,
    Build,
    FirstOutput,
    of_layers,
    of_timm,
    of_transformers,
)

_BACKBONE = {
    "model_type": "resnet",
    "embedding_size": 8,
    "hidden_sizes": [8, 16, 24, 32],
    "depths": [1, 1, 1, 1],
    "out_features": ["stage1", "stage2", "stage3", "stage4"],
}
_DETR = {
    "backbone_config": _BACKBONE,
    "d_model": 64,
    "num_queries": 10,
    "encoder_layers": 1,
    "decoder_layers": 2,
    "encoder_ffn_dim": 64,
    "decoder_ffn_dim": 64,
}
_SPEECH = {**SMALL, "conv_dim": [16] * 7, "num_conv_pos_embeddings": 16}
_DECODER = {**WORDS, "num_key_value_heads": 2, "head_dim": 16, "use_cache": False, "pad_token_id": 0}

MODELS: dict[str, Build] = {
    "detr": of_transformers("DetrForObjectDetection", PIXELS, **_DETR),
    "deformable_detr": of_transformers("DeformableDetrForObjectDetection", PIXELS, **_DETR),
    "upernet": of_transformers(
        "UperNetForSemanticSegmentation",
        (1, 3, 192, 192),
        backbone_config=_BACKBONE,
        hidden_size=16,
        use_auxiliary_head=False,
    ),
    "deeplab": of_transformers("MobileNetV2ForSemanticSegmentation", PIXELS, depth_multiplier=0.35, output_stride=8),
    "hubert": of_transformers("HubertModel", (1, 4000), **_SPEECH),
    "wavlm": of_transformers("WavLMModel", (1, 4000), **_SPEECH),
    "qwen3": of_transformers("Qwen3Model", TOKENS, **_DECODER),
    "gemma2": of_transformers("Gemma2Model", TOKENS, **_DECODER),
    "mobilebert": of_transformers("MobileBertModel", TOKENS, **WORDS, embedding_size=32, intra_bottleneck_size=32),
    "swin2sr": of_transformers(
        "Swin2SRForImageSuperResolution",
        (1, 3, 16, 16),
        embed_dim=24,
        depths=[2],
        num_heads=[2],
        window_size=4,
        image_size=16,
    ),
    "maxvit": of_timm("maxvit_pico_rw_256", img_size=64, depths=(1, 1, 1, 1)),
    "levit": of_timm("levit_128s", img_size=64, depth=(1, 1, 1)),
    "repvit": of_timm("repvit_m0_9", depth=(1, 1, 2, 1)),
    "lstm": of_layers(lambda: FirstOutput(nn.LSTM(12, 16, 2, batch_first=True)), (1, 10, 12)),
    "encoder": of_layers(
        lambda: nn.TransformerEncoderLayer(32, 4, 64, activation="gelu", batch_first=True), (1, 12, 32)
    ),
}
