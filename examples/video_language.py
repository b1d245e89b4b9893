"""A sample as the input of a video-language model, with its keyframes' true times.

pip install transformers num2words
kfds build demo
python examples/video_language.py demo-norm_rows-0.5
"""

import argparse
import re

from transformers import AutoProcessor

import kfds


def model_inputs(processor, sample, question):
    content = [{"type": "video"}, {"type": "text", "text": question}]
    messages = [{"role": "user", "content": content}]
    return processor(
        text=processor.apply_chat_template(messages, add_generation_prompt=True),
        videos=[sample["frames"]],
        # Without these two, it would take the frames to be evenly spaced, and drop some.
        video_metadata=[sample["video_metadata"]],
        do_sample_frames=False,
        return_tensors="pt",
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("dataset")
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM2-256M-Video-Instruct")
    options = parser.parse_args()
    processor = AutoProcessor.from_pretrained(options.model)
    sample = kfds.Dataset(options.dataset)[0]
    inputs = model_inputs(processor, sample, sample["metadata"].get("query", "What happens?"))
    # These are what model.generate(**inputs) takes.
    print(re.sub(r"(<[^<>]+>)+", " ... ", processor.decode(inputs["input_ids"][0])))
    print("true times:", sample["timestamps"].round(2).tolist())


if __name__ == "__main__":
    main()
