"""SmolLM2 safetensors (bf16) -> Q8_0 GGUF. Needs only `pip install gguf`. Usage: to_gguf.py MODEL_DIR OUT.gguf"""

import json
import struct
import sys
from pathlib import Path

import gguf
import numpy as np

src, out = Path(sys.argv[1]), sys.argv[2]
cfg, tok, tcfg = (
    json.loads((src / f).read_text("utf-8")) for f in ("config.json", "tokenizer.json", "tokenizer_config.json")
)
heads, kv, layers = cfg["num_attention_heads"], cfg["num_key_value_heads"], cfg["num_hidden_layers"]
w = gguf.GGUFWriter(out, "llama")
w.add_name(src.name)
w.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
w.add_quantization_version(gguf.GGML_QUANT_VERSION)
w.add_block_count(layers)
w.add_context_length(cfg["max_position_embeddings"])
w.add_vocab_size(cfg["vocab_size"])
w.add_embedding_length(cfg["hidden_size"])
w.add_feed_forward_length(cfg["intermediate_size"])
w.add_head_count(heads)
w.add_head_count_kv(kv)
w.add_layer_norm_rms_eps(cfg["rms_norm_eps"])
w.add_rope_freq_base(cfg["rope_theta"])
w.add_rope_dimension_count(cfg["hidden_size"] // heads)
vocab, special = tok["model"]["vocab"], {t["id"] for t in tok["added_tokens"] if t["special"]}
w.add_tokenizer_model("gpt2")
w.add_tokenizer_pre("smollm")
w.add_token_list(sorted(vocab, key=vocab.get))
w.add_token_types([gguf.TokenType.CONTROL if i in special else gguf.TokenType.NORMAL for i in range(len(vocab))])
w.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tok["model"]["merges"]])
w.add_bos_token_id(cfg["bos_token_id"])
w.add_eos_token_id(cfg["eos_token_id"])
w.add_add_bos_token(False)
w.add_chat_template(tcfg["chat_template"])
raw = (src / "model.safetensors").read_bytes()
n = struct.unpack("<Q", raw[:8])[0]
names, q8 = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers), gguf.GGMLQuantizationType.Q8_0
for name, t in json.loads(raw[8 : 8 + n]).items():
    if name == "__metadata__":
        continue
    assert t["dtype"] == "BF16", t["dtype"]
    a, b = t["data_offsets"]
    x = (
        (np.frombuffer(raw, "<u2", (b - a) // 2, 8 + n + a).astype(np.uint32) << 16)
        .view(np.float32)
        .reshape(t["shape"])
    )
    h = heads if "q_proj" in name else kv if "k_proj" in name else 0
    if h:  # llama.cpp interleaves the rotary pairs; transformers stores them as two halves
        x = x.reshape(h, 2, -1, x.shape[1]).swapaxes(1, 2).reshape(x.shape)
    name = names.get_name(name, try_suffixes=(".weight",))
    w.add_tensor(name, x) if x.ndim == 1 else w.add_tensor(name, gguf.quants.quantize(x, q8), raw_dtype=q8)
w.write_header_to_file()
w.write_kv_data_to_file()
w.write_tensors_to_file()
w.close()
