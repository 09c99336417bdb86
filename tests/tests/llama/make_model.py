"""Writes a GGUF model that answers "Done" to everything, with a real tokenizer.

The server's prefix cache, token counts and overflow errors do not depend on the weights,
and this model reads thousands of tokens a second on one core.

Usage: make_model.py TOKENIZER_JSON OUT_GGUF
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np

WIDTH = 32
END = "<|im_end|>"


def describe(writer: gguf.GGUFWriter) -> None:
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_context_length(32768)
    writer.add_layer_norm_rms_eps(1e-5)


def add_tokenizer(writer: gguf.GGUFWriter, path: Path) -> dict[str, int]:
    tokenizer = json.loads(path.read_bytes())
    ids: dict[str, int] = tokenizer["model"]["vocab"]
    kinds = [gguf.TokenType.NORMAL] * len(ids)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([token for token, _ in sorted(ids.items(), key=lambda pair: pair[1])])
    writer.add_token_types(kinds)
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_eos_token_id(ids[END])
    return ids


def add_weights(writer: gguf.GGUFWriter, ids: dict[str, int]) -> None:
    """The one layer adds nothing, so each token alone chooses the next."""
    embedding, output = np.zeros((2, len(ids), WIDTH), np.float32)
    embedding[:, 0] = 1
    embedding[ids["Done"], :2] = 0, 1
    output[ids["Done"], 0] = output[ids[END], 1] = 20
    writer.add_tensor("token_embd.weight", embedding)
    writer.add_tensor("output.weight", output)
    for norm in "output_norm", "blk.0.attn_norm", "blk.0.ffn_norm":
        writer.add_tensor(f"{norm}.weight", np.ones(WIDTH, np.float32))
    for matrix in "attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down":
        writer.add_tensor(f"blk.0.{matrix}.weight", np.zeros((WIDTH, WIDTH), np.float32))


def main(tokenizer: str, out: str) -> None:
    writer = gguf.GGUFWriter(out, "llama")
    describe(writer)
    add_weights(writer, add_tokenizer(writer, Path(tokenizer)))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
