"""Tiny vision-language models with random weights, saved as the Hub's are."""

import numpy as np
import torch

WORDS = ["[PAD]", "[UNK]", "[END]", "the", "a", "is", "red", "green", "blue", "lamp", "lit"]
WORDS += ["dark", "room", "yes", "no", "Yes", "No"]
SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
SIZES |= {"num_attention_heads": 2}
VISION = SIZES | {"image_size": 16, "patch_size": 8}
CROPPING = {"size": {"shortest_edge": 16}, "crop_size": {"height": 16, "width": 16}}
"""The centre crop of CLIP's own processor."""


def _tokenizer(template=None, **special):
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    plain = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "[UNK]"))
    plain.pre_tokenizer = pre_tokenizers.Whitespace()
    if template:
        plain.post_processor = processors.TemplateProcessing(template, None, [("[END]", 2)])
    names = {"pad_token": "[PAD]", "unk_token": "[UNK]", "eos_token": "[END]"}
    names["model_input_names"] = ["input_ids", "attention_mask"]
    return PreTrainedTokenizerFast(tokenizer_object=plain, **names, **special)


def _save(model, folder, seed):
    """Save a model with random weights that do not depend on the version of transformers."""
    rng = np.random.default_rng(seed)
    for name, weight in sorted(model.named_parameters()):
        drawn = rng.normal("norm" in name and "weight" in name, 0.2, weight.shape)
        weight.data = torch.tensor(drawn, dtype=torch.float32)
    model.save_pretrained(folder)


def write_dual_encoder(folder, kind="CLIP", seed=9, **tokenizer):
    import transformers

    text = SIZES | {"vocab_size": len(WORDS), "max_position_embeddings": 8}
    text |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config, model, pictures, processor = (
        getattr(transformers, kind + part)
        for part in ("Config", "Model", "ImageProcessor", "Processor")
    )
    _save(model(config(text_config=text, vision_config=VISION)), folder, seed)
    square = {"height": 16, "width": 16}
    sized = pictures(size=square) if kind == "Siglip" else pictures(**CROPPING)
    words = _tokenizer("$A [END]", **tokenizer)
    processor(image_processor=sized, tokenizer=words).save_pretrained(folder)
    return folder


def write_judge(folder, has_bos=False, answers=True):
    """Write a chat model.

    With `has_bos`, both its tokenizer and its template add BOS, as Gemma's do.
    """
    import transformers as library

    bos = {"template": "[END] $A", "bos_token": "[END]"} if has_bos else {}
    tokenizer = _tokenizer(extra_special_tokens={"image_token": "<image>"}, **bos)
    start = "{{ bos_token }}" if has_bos else ""
    text = library.LlamaConfig(**SIZES, vocab_size=len(tokenizer))
    config = library.LlavaConfig(
        vision_config=library.CLIPVisionConfig(**VISION),
        text_config=text,
        image_token_index=tokenizer.image_token_id,
        vision_feature_layer=-1,
    )
    _save(model := library.LlavaForConditionalGeneration(config), folder, 0)
    if not answers:  # Whatever it is shown, one of these two words takes all the probability.
        direction = 1e4 * model.lm_head.weight.data[WORDS.index("lamp")].clone()
        model.lm_head.weight.data[WORDS.index("lamp")] = direction
        model.lm_head.weight.data[WORDS.index("room")] = -direction
        model.save_pretrained(folder)
    library.LlavaProcessor(
        library.CLIPImageProcessor(**CROPPING),
        tokenizer,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=start + "<image> {{ messages[0].content[1].text }}",
    ).save_pretrained(folder)
    return folder
