"""Tiny models of pictures and text, made here."""

import json

import numpy as np

from helpers.videos import texture

COLOURS = {"red": (200, 0, 0), "green": (0, 200, 0), "blue": (0, 0, 200)}
TOWER = {"layers": 1, "width": 32}
CONFIG = {
    "embed_dim": 16,
    "vision_cfg": TOWER | {"image_size": 32, "patch_size": 16, "head_width": 16},
    "text_cfg": TOWER | {"context_length": 16, "heads": 2},
}
CHAT_TEMPLATE = (
    "{% for message in messages %}{{ message.role }}: {% for part in message.content %}"
    "{{ part.text if part.type == 'text' else '<' + part.type + '>' }}{% endfor %}{% endfor %}"
)


def coloured(*names, each=1, seed=0):
    """Textured frames, `each` of every colour."""
    tints = np.repeat([COLOURS[name] for name in names], each, axis=0)
    return np.stack([texture(32, 32, seed + n) // 5 + tint for n, tint in enumerate(tints)]).astype(
        np.uint8
    )


def train_colour_model(folder):
    import open_clip
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    model = open_clip.CLIP(**CONFIG)
    texts = open_clip.tokenize([*COLOURS, *(f"something {name}" for name in COLOURS), ""], 16)
    images = torch.from_numpy(coloured(*COLOURS, each=4)).permute(0, 3, 1, 2) / 127.5 - 1
    wanted = torch.eye(3).repeat_interleave(4, 0)[:, [0, 1, 2, 0, 1, 2]]
    wanted = torch.nn.functional.pad(wanted, (0, 1))
    learnt = [value for name, value in model.named_parameters() if "token_embedding" not in name]
    model.token_embedding.requires_grad_(False).weight.normal_()
    optimizer = torch.optim.Adam(learnt, 0.003)
    for _ in range(60):
        found = model.encode_image(images, True) @ model.encode_text(texts, True).T
        optimizer.zero_grad()
        (found - wanted).square().mean().backward()
        optimizer.step()
    save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    preparation = {"mean": [0.5] * 3, "std": [0.5] * 3}
    config = {"model_cfg": CONFIG, "preprocess_cfg": preparation}
    (folder / "open_clip_config.json").write_text(json.dumps(config))
    return folder


def tiny_processor(folder):
    """SmolVLM's own processor, with single characters for its vocabulary."""
    import tokenizers
    import transformers

    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    core = tokenizers.Tokenizer(tokenizers.models.BPE({c: n for n, c in enumerate(alphabet)}, []))
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core)
    tokenizer.add_tokens(["<image>", "<video>", "<fake_token_around_image>", "<global-img>"], True)
    sizes = {"size": {"longest_edge": 32}, "max_image_size": {"longest_edge": 32}}
    transformers.SmolVLMProcessor(
        image_processor=transformers.SmolVLMImageProcessor(do_image_splitting=False, **sizes),
        video_processor=transformers.SmolVLMVideoProcessor(**sizes),
        tokenizer=tokenizer,
        image_seq_len=1,
        chat_template=CHAT_TEMPLATE,
    ).save_pretrained(folder)
    return folder
