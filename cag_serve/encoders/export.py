"""Turns a Hugging Face encoder into the INT8 ONNX file that runs on a CPU."""

import json
import tempfile
import warnings
from pathlib import Path

import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from cag_serve.encoders.base import Kind
from cag_serve.encoders.onnx import FACTS_FILE, MODEL_FILE


class _Graph(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, names: list[str], kind: Kind) -> None:
        super().__init__()
        self.model, self.names, self.kind = model, names, kind

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        features = dict(zip(self.names, inputs, strict=True))
        if self.kind == "embedding":
            return self.model(features)["sentence_embedding"]
        return self.model(**features).logits


def export(source: str, kind: Kind, folder: Path) -> None:
    """Writes the model, its tokenizer and `encoder.json` into `folder`."""
    if kind == "embedding":
        from sentence_transformers import SentenceTransformer

        options = {"attn_implementation": "eager"}
        model = SentenceTransformer(source, device="cpu", model_kwargs=options)
        tokenizer, max_tokens, labels = model.tokenizer, model.max_seq_length, []
    else:
        model = AutoModelForSequenceClassification.from_pretrained(
            source, attn_implementation="eager"
        )
        tokenizer = AutoTokenizer.from_pretrained(source)
        max_tokens = min(tokenizer.model_max_length, 512)
        labels = [label for _, label in sorted(model.config.id2label.items())]

    sample = tokenizer(["a padded row", "and a longer row beside it"], padding=True)
    names = list(sample)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        full = Path(scratch) / "model.onnx"
        torch.onnx.export(
            _Graph(model.float(), names, kind).eval(),
            tuple(torch.tensor(sample[name]) for name in names),
            full,
            input_names=names,
            output_names=["output"],
            dynamic_axes={name: {0: "batch", 1: "tokens"} for name in names},
            opset_version=17,
            dynamo=False,
        )
        # Seven-bit weights do not saturate on processors without VNNI.
        quantize_dynamic(
            full,
            folder / MODEL_FILE,
            weight_type=QuantType.QInt8,
            per_channel=True,
            reduce_range=True,
        )
    tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))
    facts = {"max_tokens": max_tokens, "labels": labels}
    (folder / FACTS_FILE).write_text(json.dumps(facts))
