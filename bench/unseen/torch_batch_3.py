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

_BACKBONE = {"model_type": "resnet", "embedding_size": 8, "hidden_sizes": [8, 16, 24, 32], "depths": [1, 1, 1, 1]}
_DETR = {
    "backbone_config": _BACKBONE,
    "d_model": 64,
    "num_queries": 10,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_ffn_dim": 64,
    "decoder_ffn_dim": 64,
}
_SPEECH = {**SMALL, "conv_dim": [16] * 7, "num_conv_pos_embeddings": 16}
_DECODER = {**WORDS, "use_cache": False, "pad_token_id": 0}


def _vocoder() -> nn.Module:
    upsampling = nn.ConvTranspose1d(16, 8, 16, 8, 4)
    return nn.Sequential(
        nn.ReflectionPad1d(3), nn.Conv1d(20, 16, 7), nn.LeakyReLU(), upsampling, nn.ELU(), nn.Conv1d(8, 1, 7), nn.Tanh()
    )


MODELS: dict[str, Build] = {
    "conditional_detr": of_transformers("ConditionalDetrForObjectDetection", PIXELS, **_DETR),
    "table_transformer": of_transformers("TableTransformerForObjectDetection", PIXELS, **_DETR),
    "glpn": of_transformers(
        "GLPNForDepthEstimation", PIXELS, depths=[1, 1, 1, 1], hidden_sizes=[8, 16, 40, 64], decoder_hidden_size=16
    ),
    "mobilevit2_segmenter": of_transformers(
        "MobileViTV2ForSemanticSegmentation", PIXELS, width_multiplier=0.25, aspp_out_channels=32
    ),
    "sew": of_transformers("SEWModel", (1, 4000), **SMALL, conv_dim=[16] * 13, num_conv_pos_embeddings=16),
    "speech_conformer": of_transformers("Wav2Vec2ConformerModel", (1, 4000), **_SPEECH),
    "vocoder": of_layers(_vocoder, (1, 20, 16)),
    "phi": of_transformers("PhiModel", TOKENS, **_DECODER),
    "neox": of_transformers("GPTNeoXModel", TOKENS, **_DECODER),
    "distilbert": of_transformers(
        "DistilBertModel", TOKENS, vocab_size=500, dim=64, n_layers=2, n_heads=4, hidden_dim=128
    ),
    "roformer": of_transformers("RoFormerModel", TOKENS, **WORDS),
    "dinov2": of_transformers("Dinov2Model", PIXELS, **SMALL, image_size=64, patch_size=16),
    "tiny_vit": of_timm("tiny_vit_5m_224", depths=(1, 1, 1, 1)),
    "resnest": of_timm("resnest14d", channels=(16, 32, 64, 128)),
    "gru": of_layers(lambda: FirstOutput(nn.GRU(12, 16, batch_first=True, bidirectional=True)), (1, 10, 12)),
}
