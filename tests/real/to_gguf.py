"""Convert a SmolLM2 checkpoint from bfloat16 safetensors to a float16 GGUF file.

llama.cpp's own converter needs PyTorch, a far larger download than the model.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Json = dict[str, Any]
Tensor = NDArray[np.float32]


def read_json(path: Path) -> Json:
    document: Json = json.loads(path.read_bytes())
    return document


def read_tensors(path: Path) -> Iterator[tuple[str, Tensor]]:
    """Read safetensors: a header's length, that JSON header, then the raw values."""
    with path.open("rb") as file:
        header: Json = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        header.pop("__metadata__", None)
        values_start = file.tell()
        for name, entry in header.items():
            if entry["dtype"] != "BF16":
                raise SystemExit(f"{path}: {name} is {entry['dtype']}, not BF16")
            begin, end = entry["data_offsets"]
            file.seek(values_start + begin)
            yield name, widen_bfloat16(file.read(end - begin)).reshape(entry["shape"])


def widen_bfloat16(raw: bytes) -> Tensor:
    """NumPy has no bfloat16, but one is just the upper half of a float32."""
    bits = np.frombuffer(raw, dtype="<u2").astype(np.uint32)
    return (bits << 16).view(np.float32)


def interleave_rotary_rows(weight: Tensor, head_size: int) -> Tensor:
    """Put side by side the rows that rotate together, as llama.cpp expects.

    The checkpoint pairs each row with the one half a head further on.
    """
    rows = np.arange(len(weight)).reshape(-1, head_size)
    first_halves, second_halves = np.hsplit(rows, 2)
    return weight[np.dstack((first_halves, second_halves)).ravel()]


def add_dimensions(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer: gguf.GGUFWriter, config: Json, checkpoint: Path) -> None:
    tokenizer = read_json(checkpoint / "tokenizer.json")
    settings = read_json(checkpoint / "tokenizer_config.json")
    tokens = {index: text for text, index in tokenizer["model"]["vocab"].items()}
    control = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    ids = range(config["vocab_size"])

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([tokens[i] for i in ids])
    writer.add_token_types(
        [gguf.TokenType.CONTROL if i in control else gguf.TokenType.NORMAL for i in ids]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template(settings["chat_template"])
    # The chat template writes the opening token itself.
    writer.add_add_bos_token(False)


def add_weights(writer: gguf.GGUFWriter, config: Json, checkpoint: Path) -> None:
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, weight in read_tensors(checkpoint / "model.safetensors"):
        gguf_name = names.get_name(name, try_suffixes=[".weight"])
        if gguf_name is None:
            raise SystemExit(f"{name} is not a tensor of a Llama model")
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weight = interleave_rotary_rows(weight, head_size)
        # llama.cpp takes the norms, the only vectors here, in float32 alone.
        precision = np.float32 if weight.ndim == 1 else np.float16
        writer.add_tensor(gguf_name, weight.astype(precision))


def convert(checkpoint: Path, output: Path) -> None:
    config = read_json(checkpoint / "config.json")
    writer = gguf.GGUFWriter(output, arch="llama")
    add_dimensions(writer, config)
    add_tokenizer(writer, config, checkpoint)
    add_weights(writer, config, checkpoint)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="the downloaded model's folder")
    parser.add_argument("output", type=Path, help="the GGUF file to write")
    arguments = parser.parse_args()
    convert(arguments.checkpoint, arguments.output)


if __name__ == "__main__":
    main()
