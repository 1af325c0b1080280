import numpy as np
import pytest
from model2vec import StaticModel
from tokenizers import Tokenizer, models, pre_tokenizers


@pytest.fixture
def tiny_model(tmp_path):
    """The folder of a five-word model2vec model."""
    words = ["[UNK]", "note", "harbour", "lanterns", "wall"]
    tokenizer = Tokenizer(models.WordPiece({w: n for n, w in enumerate(words)}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    vectors = np.random.default_rng(0).normal(size=(5, 8)).astype(np.float16)
    StaticModel(vectors, tokenizer, weights=np.arange(1.0, 6.0)).save_pretrained(tmp_path / "tiny")
    return tmp_path / "tiny"
