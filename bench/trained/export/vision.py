"""Image models, on photos that scikit-image ships."""

import timm
import torch
import transformers
from skimage import data, transform

from bench.trained.export.recipe import Recipe, Sample

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def _photos(mean: tuple[float, ...] = IMAGENET_MEAN, deviation: tuple[float, ...] = IMAGENET_DEVIATION) -> list[Sample]:
    photos = [transform.resize(photo, (224, 224)) for photo in (data.astronaut(), data.chelsea(), data.coffee())]
    scaled = [torch.tensor((photo - mean) / deviation, dtype=torch.float32) for photo in photos]
    return [{"pixel_values": photo.permute(2, 0, 1)[None].contiguous()} for photo in scaled]


def backbone(repository: str) -> Recipe:
    return Recipe(transformers.AutoModel.from_pretrained(repository), _photos(), ["last_hidden_state"])


def classifier(repository: str) -> Recipe:
    processor = transformers.AutoImageProcessor.from_pretrained(repository)
    model = transformers.AutoModelForImageClassification.from_pretrained(repository)
    return Recipe(model, _photos(processor.image_mean, processor.image_std), ["logits"])


def timm_classifier(repository: str) -> Recipe:
    model = timm.create_model(f"hf-hub:{repository}", pretrained=True)
    return Recipe(model, _photos(), ["logits"], lambda sample: [model(sample["pixel_values"])])


def detector(repository: str) -> Recipe:
    model = transformers.AutoModelForObjectDetection.from_pretrained(repository)
    return Recipe(model, _photos(), ["logits", "pred_boxes"])
