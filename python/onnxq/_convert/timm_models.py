"""Checkpoints of timm, whose config.json names no architecture of transformers and which have no processor."""

from __future__ import annotations

from typing import Any

MODEL_TYPE = "timm_wrapper"
_RESAMPLING = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3}


def is_timm(config: dict[str, Any]) -> bool:
    return config.get("model_type", MODEL_TYPE) == MODEL_TYPE and "pretrained_cfg" in config


def client_files(config: Any) -> dict[str, dict[str, Any]]:
    """Transformers.js knows no timm. Its class for ResNet runs any model from pixel_values to logits."""
    settings = config.pretrained_cfg
    _, height, width = settings["input_size"]
    share = settings.get("crop_pct") or 1
    if settings.get("crop_mode") == "squash" or height != width:
        size = {"height": int(height / share), "width": int(width / share)}
    else:
        size = {"shortest_edge": int(height / share)}
    return {
        "config.json": {"model_type": "resnet", "architecture": config.architecture, "id2label": config.id2label},
        "preprocessor_config.json": {
            "image_processor_type": "BitImageProcessor",
            **dict.fromkeys(("do_resize", "do_center_crop", "do_rescale", "do_normalize"), True),
            "size": size,
            "crop_size": {"height": height, "width": width},
            "resample": _RESAMPLING.get(settings.get("interpolation"), _RESAMPLING["bicubic"]),
            "rescale_factor": 1 / 255,
            "image_mean": settings["mean"],
            "image_std": settings["std"],
        },
    }
