"""Every backbone of keras-hub in a tiny configuration, with random weights, a linear head and a batch for it."""

import inspect
from functools import partial

import keras
import numpy as np
from keras import layers, ops

from tests.support.tiny import noise

IMAGE = (16, 16, 3)
SIZES = {  # a class takes each value under the names that it knows
    1: "num_layers num_key_value_heads num_hidden_layers num_layers_enc num_layers_dec num_decoder_layers",
    2: "num_heads num_query_heads num_attention_heads num_decoder_heads top_k",
    3: "num_experts",
    4: "head_dim head_size patch_size linear_key_head_dim linear_value_head_dim",
    8: "hidden_dim hidden_size embedding_dim projection_dim max_sequence_length projection_filters",
    12: "intermediate_dim mlp_dim moe_intermediate_dim shared_expert_intermediate_dim shared_expert_intermediate_size",
    16: "image_size",
    20: "vocabulary_size vocab_size",
    IMAGE: "image_shape input_shape",
}


def tiny(name, /, **options):
    """A recipe for a class of keras-hub. Options that are recipes themselves are made along with it."""
    return partial(_made, name, options)


def _made(name, options):
    import keras_hub
    from keras_hub.src.models.vae import vae_backbone  # Stable Diffusion needs it, but it is not exported

    kind = (vars(vae_backbone) | vars(keras_hub.layers) | vars(keras_hub.models))[name]
    known = inspect.signature(kind.__init__).parameters
    sizes = {name: size for size, names in SIZES.items() for name in names.split() if name in known}
    return kind(**sizes | {name: value() if isinstance(value, partial) else value for name, value in options.items()})


def prefixed(*prefixes, **options):
    return {f"{prefix}_{name}": value for prefix in prefixes for name, value in options.items()}


def towers(name):
    return {
        "vision_encoder": tiny(f"{name}VisionEncoder"),
        "text_encoder": tiny(f"{name}TextEncoder", max_sequence_length=6),
    }


# fmt: off
RESNET = {"input_conv_filters": [64], "input_conv_kernel_sizes": [3], "block_type": "basic_block"} | prefixed(
    "stackwise", num_filters=[64, 4], num_blocks=[1, 1], num_strides=[1, 2])
HGNET = {
    "depths": [1, 1], "embedding_size": 4, "hidden_sizes": [8, 8], "stem_channels": [3, 4, 4], "hidden_act": "relu",
    "use_learnable_affine_block": True, "stackwise_stage_filters": [(4, 4, 8, 1, 1, 3), (8, 4, 8, 1, 1, 3)],
    "apply_downsample": [False, True], "use_lightweight_conv_block": [False, True],
    "out_features": ["stage1", "stage2"],
}
MIT = {"num_layers": 2, "hidden_dims": [4, 8], "max_drop_path_rate": 0.1} | prefixed(
    "layerwise", depths=[1, 1], num_heads=[1, 2], sr_ratios=[2, 1], patch_sizes=[3, 3], strides=[2, 2])
VITDET = {"num_layers": 2, "global_attention_layer_indices": [1], "num_output_channels": 8, "window_size": 2}
DINO = {"position_embedding_shape": (8, 8), "num_register_tokens": 1}
T5GEMMA = prefixed(
    "encoder", "decoder", hidden_dim=8, intermediate_dim=12, num_layers=1, num_attention_heads=2,
    num_key_value_heads=1, head_dim=4, layer_types=["full_attention"])
QWEN35 = {"num_layers": 2, "layer_types": ["linear_attention", "full_attention"], "partial_rotary_factor": 0.5,
          "linear_num_key_heads": 1, "linear_num_value_heads": 2}
GEMMA = {"use_post_ffw_norm": True, "use_post_attention_norm": True, "attention_logit_soft_cap": 50}
BLIP = {"dropout": 0, "num_query_tokens": 2}

FAMILIES = {
    **{name: {} for name in [
        "Albert", "Bart", "Bert", "Bloom", "DistilBert", "EdRec", "Electra", "ESM", "Falcon", "FNet", "GPT2", "GptOss",
        "Llama", "Llama3", "Mistral", "Mixtral", "OPT", "Phi3", "Qwen", "Qwen3", "Qwen3Moe", "QwenMoe", "Roberta",
        "RoformerV2", "T5", "XLMRoberta", "XLNet", "DINOV3", "ViT", "DeiT",
    ]},
    "DebertaV3": {"bucket_size": 4},
    "GPTNeoX": {"rotary_percentage": 0.5},
    "Gemma": GEMMA,
    "Gemma3": GEMMA | {"vision_encoder": tiny("Gemma3VisionEncoder", output_dim=8, pool_size=4)},
    "Gemma3n": {
        "text_vocab_size": 20, "text_hidden_size": 8, "pad_token_id": 0, "intermediate_size": [12],
        "hidden_activation": "gelu_approximate", "layer_types": ["full_attention"], "sliding_window": 4,
        "rope_theta": 1e4, "max_position_embeddings": 8, "vocab_size_per_layer_input": 20,
        "hidden_size_per_layer_input": 2, "altup_num_inputs": 2, "laurel_rank": 2, "activation_sparsity_pattern": [0.5],
    },
    "Gemma4": {"hidden_size_per_layer_input": 2, "enable_moe_block": True, "expert_intermediate_dim": 4,
               "num_experts_per_token": 2},
    "PaliGemma": prefixed("vit", patch_size=8, num_heads=2, hidden_dim=8, num_layers=1, intermediate_dim=12),
    "Qwen3_5": QWEN35,
    "Qwen3_5Moe": QWEN35,
    "RWKV7": {"num_layers": 2, "gate_lora": 2, "mv_lora": 2, "aaa_lora": 2, "decay_lora": 2},
    "SmolLM3": {
        "attention_bias": False, "attention_dropout": 0, "rope_layer_enabled_list": [True], "mlp_bias": False,
        "layer_types": ["attention"], "layer_norm_epsilon": 1e-5, "max_position_embeddings": 8, "rope_theta": 1e4,
        "partial_rotary_factor": 1,
    },
    "T5Gemma": T5GEMMA,
    "T5Gemma2": T5GEMMA,
    "Moonshine": {"filter_dim": 8} | prefixed("encoder", "decoder", num_layers=1, num_heads=2),
    "Whisper": {"num_mels": 4, "max_encoder_sequence_length": 6, "max_decoder_sequence_length": 6},
    "BLIP2": {
        "vision_encoder": tiny(
            "BLIP2VisionEncoder", use_patch_bias=True, use_class_token=True, use_mha_bias=True, use_mlp_bias=True,
            dropout_rate=0, layer_norm_epsilon=1e-6, initializer_range=0.2),
        "qformer": tiny("BLIP2QFormer", **BLIP, vision_dim=8, cross_attention_frequency=1, layer_norm_epsilon=1e-6),
        "language_model": tiny("BLIP2CustomOPT", **BLIP, qformer_hidden_dim=8, max_sequence_length=12),
    },
    "CLIP": towers("CLIP"),
    "MetaCLIP2": towers("MetaCLIP2"),
    "SigLIP": towers("SigLIP"),
    "PARSeq": {"image_encoder": tiny("ViTBackbone"), "max_label_length": 6, "decoder_hidden_dim": 8,
               "decoder_mlp_dim": 12},
    "VideoPrism": {"num_frames": 2, "num_spatial_layers": 1, "num_temporal_layers": 1, "num_auxiliary_layers": 0,
                   "vocabulary_size": 0, "attention_logit_soft_cap": 50},
    "CSPNet": {"stem_filters": 4, "stem_kernel_size": 3, "stem_strides": 1, "block_type": "dark_block",
               "stage_type": "csp", "expand_ratio": [2, 2]} | prefixed(
        "stackwise", depth=[1, 1], strides=[1, 2], num_filters=[8, 8]),
    "DenseNet": {"stackwise_num_repeats": [1, 1], "growth_rate": 4},
    "DINOV2": DINO,
    "EfficientNet": {"num_features": 8} | prefixed(
        "stackwise", kernel_sizes=[3, 3], num_repeats=[1, 1], input_filters=[8, 8], output_filters=[8, 8],
        expansion_ratios=[2, 2], squeeze_and_excite_ratios=[0, 0.25], strides=[1, 2], block_types=["fused", "unfused"],
        width_coefficients=[1, 1], depth_coefficients=[1, 1]),
    "HGNetV2": HGNET,
    "MiT": MIT,
    "MobileNet": {
        "output_num_filters": 8, "depthwise_filters": 8, "depthwise_stride": 1, "depthwise_residual": False,
        "last_layer_filter": 8, "squeeze_and_excite": 0.5,
    } | prefixed("stackwise", expansion=[[8]], num_blocks=[1], num_filters=[[8]], kernel_size=[[3]], num_strides=[[1]],
                 se_ratio=[[0.25]], activation=[["hard_swish"]], padding=[[1]]),
    "MobileNetV5": {"stem_size": 8, "num_features": 8, "msfa_output_resolution": 2} | prefixed(
        "stackwise", block_types=[["er"], ["uir", "mqa"]], num_blocks=[1, 2], num_filters=[[8], [8, 8]],
        strides=[[2], [2, 1]], act_layers=[["gelu"], ["gelu", "gelu"]], exp_ratios=[[1], [1, 0]],
        se_ratios=[[0], [0, 0]], dw_kernel_sizes=[[0], [3, 3]], dw_start_kernel_sizes=[[0], [3, 0]],
        dw_end_kernel_sizes=[[0], [0, 0]], exp_kernel_sizes=[[3], [0, 0]], pw_kernel_sizes=[[1], [0, 0]],
        num_heads=[[0], [0, 2]], key_dims=[[0], [0, 4]], value_dims=[[0], [0, 4]], kv_strides=[[0], [0, 1]],
        use_cpe=[[False], [False, False]]),
    "ResNet": RESNET,
    "SwinTransformer": {"embed_dim": 4, "depths": (2, 1), "num_heads": (1, 2), "window_size": 2},
    "VGG": {"stackwise_num_repeats": [1, 1], "stackwise_num_filters": [4, 4]},
    "ViTDet": VITDET,
    "Xception": {"stackwise_conv_filters": [[4, 4], [8, 8], [8, 8]], "stackwise_pooling": [False, True, False]},
    "BASNet": {"num_classes": 1, "projection_filters": 64, "image_shape": (32, 32, 3), "image_encoder": tiny(
        "ResNetBackbone", **RESNET | prefixed("stackwise", num_filters=[64, 4, 4, 4], num_blocks=[1] * 4,
                                              num_strides=[1, 2, 2, 2]), image_shape=(None, None, 3))},
    "DeepLabV3": {"image_encoder": tiny("ResNetBackbone", **RESNET), "spatial_pyramid_pooling_key": "P3",
                  "low_level_feature_key": "P2", "upsampling_size": 2, "dilation_rates": [2]},
    "DepthAnything": {
        "image_encoder": tiny("DINOV2Backbone", **DINO | {"num_layers": 2, "num_register_tokens": 0}),
        "reassemble_factors": [2, 1], "neck_hidden_dims": [4, 4], "fusion_hidden_dim": 4, "head_hidden_dim": 4,
        "head_in_index": -1, "feature_keys": ["stage1", "stage2"],
    },
    "DFine": {
        "backbone": tiny("HGNetV2Backbone", **HGNET), "decoder_in_channels": [8, 8], "encoder_hidden_dim": 8,
        "num_labels": 3, "num_denoising": 0, "learn_initial_query": False, "num_queries": 4,
        "anchor_image_size": (16, 16), "feat_strides": [4, 8], "num_feature_levels": 2, "encoder_in_channels": [8, 8],
        "encode_proj_layers": [1], "encoder_ffn_dim": 8, "num_encoder_layers": 1, "hidden_expansion": 1,
        "depth_multiplier": 0.34, "eval_idx": -1, "decoder_attention_heads": 2, "decoder_ffn_dim": 8,
        "decoder_n_points": [2, 2], "lqe_hidden_dim": 4, "num_lqe_layers": 1, "out_features": ["stage1", "stage2"],
    },
    "RetinaNet": {"image_encoder": tiny("ResNetBackbone", **RESNET), "min_level": 2, "max_level": 4, "use_p5": True},
    "SegFormer": {"image_encoder": tiny("MiTBackbone", **MIT)},
    "SAM": {
        "image_encoder": tiny("ViTDetBackbone", **VITDET),
        "prompt_encoder": tiny("SAMPromptEncoder", image_embedding_size=(4, 4), input_image_size=(16, 16)),
        "mask_decoder": tiny("SAMMaskDecoder", iou_head_hidden_dim=8),
    },
    "SAM3PromptableConcept": {
        "vision_encoder": tiny("SAM3VisionEncoder", fpn_hidden_dim=8, fpn_scale_factors=[4.0, 2.0, 1.0, 0.5],
                               pretrain_image_shape=IMAGE, window_size=2, global_attn_indexes=[0]),
        "text_encoder": tiny("SAM3TextEncoder", max_sequence_length=6),
        "geometry_encoder": tiny("SAM3GeometryEncoder", roi_size=2),
        "detr_encoder": tiny("SAM3DetrEncoder"),
        "detr_decoder": tiny("SAM3DetrDecoder", num_queries=2),
        "mask_decoder": tiny("SAM3MaskDecoder", num_upsampling_stages=3),
    },
    "Flux": {
        "input_channels": 4, "hidden_size": 12, "mlp_ratio": 1, "depth": 1, "depth_single_blocks": 1,
        "axes_dim": [2, 2, 2], "theta": 10000, "use_bias": True, "image_shape": (4, 4), "text_shape": (2, 4),
        "image_ids_shape": (4, 3), "text_ids_shape": (2, 3), "y_shape": (4,),
    },
    "StableDiffusion3": {
        "vae": tiny("VAEBackbone", **prefixed("encoder", "decoder", num_filters=[32] * 4, num_blocks=[1] * 4),
                    sampler_method="mode"),
        "clip_l": tiny("CLIPTextEncoder", intermediate_output_index=0, name="clip_l"),
        "clip_g": tiny("CLIPTextEncoder", intermediate_output_index=0, name="clip_g"),
    } | prefixed("mmdit", patch_size=2, hidden_dim=8, num_layers=1, num_heads=2, position_size=4, qk_norm=None,
                 dual_attention_indices=None),
}
# fmt: on

IDS = np.array([[3, 9, 4, 7, 5, 19], [8, 2, 6, 19, 5, 0]], "int32")  # the second is padded
INPUTS = {  # by the end of their name; any other is noise
    "token_ids": IDS,
    "padding_mask": IDS > 0,
    "segment_ids": 0 * IDS,
    "response_mask": 0 * IDS,
    "position_ids": np.tile(np.arange(6), (2, 1)),
    "vision_indices": np.ones((2, 1)),
    "vision_mask": np.tile(np.arange(6) == 1, (2, 1)),
    "encoder_features": noise(2, 6, 4),
    "encoder_input_values": noise(2, 1500, 1),
    "labels": np.ones((2, 1)),
    "masks": noise(2, 1, 16, 16, 1),
    "num_steps": np.ones(2),
}
OUTPUTS = [
    "decoder_sequence_output",
    "sequence_output",
    "pred_logits",
    "logits",
    "image_embeddings",
    "last_hidden_state",
]


def _inputs(backbone):
    """The backbone's inputs by name, and a batch for them."""
    inputs = backbone.input
    if not isinstance(inputs, dict):
        inputs = {x.name: x for x in inputs} if isinstance(inputs, list) else {"images": inputs}
    batch = {}
    for name, tensor in inputs.items():
        named = [value for end, value in INPUTS.items() if name.endswith(end)]
        batch[name] = (named[0] if named else noise(2, *(size or 1 for size in tensor.shape[1:]))).astype(tensor.dtype)
    if "encoder_input_values" in batch:
        batch["encoder_padding_mask"] = np.ones((2, 1500), bool)
    if "box_labels" in batch:  # SAM 3's boxes start with the number of their sample, so it takes one at a time
        batch = {name: x[:1] for name, x in batch.items()} | {"boxes": np.float32([[[0, 0.5, 0.4, 0.6, 0.5]]])}
    return inputs, batch


def _narrow(backbone, channels=8):
    """Switch off most channels. Among millions of ReLUs, one is so near 0 that rounding decides whether it is on."""
    for norm in backbone.layers:
        if isinstance(norm, layers.BatchNormalization) and (width := norm.beta.shape[0]) > channels:
            norm.beta.assign(np.where(np.arange(width) < channels, norm.beta, -100))
            norm.gamma.assign(norm.gamma * (width / channels) ** 0.5)  # so that the deep layers still matter


def classifier(family):
    """The backbone under a linear head, and a batch for it."""
    backbone = tiny(f"{family}Backbone", **FAMILIES[family])()
    random = np.random.default_rng(0)
    for weight in backbone.trainable_weights:
        if np.prod(weight.shape) < 2000:  # these start near 0 or 1, which would hide mistakes
            weight.assign(weight + random.normal(0, 0.1, weight.shape).astype(weight.dtype))
    features, (inputs, x) = backbone.output, _inputs(backbone)
    if family in ("CLIP", "MetaCLIP2", "SigLIP"):  # its own output pairs every image with every text of the batch
        features = backbone.get_vision_embeddings(backbone.input["images"])
        features *= backbone.get_text_embeddings(backbone.input["token_ids"])
    elif family == "BASNet":  # before its sigmoid
        features = backbone.get_layer("refine_out").input
        _narrow(backbone)
    elif isinstance(features, dict):
        features = features[next((name for name in OUTPUTS if name in features), min(features))]
    if len(features.shape) == 3:
        features = ops.take(features, 3, 1)
    elif len(features.shape) > 3:
        features = ops.mean(features, tuple(range(1, len(features.shape) - 1)))
    return keras.Model(inputs, layers.Dense(3)(features)), x
