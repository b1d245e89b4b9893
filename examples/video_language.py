"""Keyframes with their times, as a chat message for a video-language model.

kfds build demo
python examples/video_language.py demo-norm_rows-0.5
"""

import argparse

from PIL import Image

import kfds


def message(sample, question):
    """In the form that the chat templates of Hugging Face's processors take.

    Keyframes are not evenly spaced, so the model is told when each one shows.
    """
    content = []
    shown = set()
    for frame, seconds in zip(sample["frames"], sample["timestamps"], strict=True):
        if seconds not in shown:  # a clip with few keyframes repeats them
            shown.add(seconds)
            content.append({"type": "text", "text": f"At {seconds:.2f} s:"})
            content.append({"type": "image", "image": Image.fromarray(frame)})
    return {"role": "user", "content": [*content, {"type": "text", "text": question}]}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("dataset")
    data = kfds.Dataset(parser.parse_args().dataset, "test", frames=4)
    sample = data[0]
    asked = message(sample, f"Which of these happens: {', '.join(data.class_names)}?")
    # With transformers: processor.apply_chat_template([asked], tokenize=True, return_dict=True)
    print(*(part.get("text") or f"<image {part['image'].size}>" for part in asked["content"]))
    print("answer:", sample["class_name"])


if __name__ == "__main__":
    main()
