"""Runs the llama example beside transformers and peft. See README.md."""

import pathlib
import subprocess
import sys
import tempfile

import numpy as np
import peft
import tokenizers
import torch
import transformers

HERE = pathlib.Path(__file__).parent
PROMPT = "The tape, naïve as 12 is"
TEXT = HERE / "tiny_gpt2/text.txt"


def example(folder, *flags):
    command = [HERE / "../../build/examples/llama", f"--model={folder}", "--temperature=0", "--tokens=12"]
    return subprocess.check_output([*command, f"--prompt={PROMPT}", *flags], text=True)


def continuation(model, tokenizer):
    prompt = tokenizer(PROMPT, return_tensors="pt")
    written = model.generate(**prompt, max_new_tokens=12, do_sample=False)[0, prompt["input_ids"].shape[1] :]
    return PROMPT + tokenizer.decode(written, skip_special_tokens=True) + "\n"


def compare(folder, text_file):
    """Gives the reference's continuation and perplexity, after checking that the example agrees."""
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=f"{folder}/tokenizer.json")
    model = transformers.LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    plain = continuation(model, tokenizer)
    assert example(folder) == plain, (example(folder), plain)

    tokens = torch.tensor(tokenizer(pathlib.Path(text_file).read_text())["input_ids"])
    passages = [tokens[first : first + 33] for first in range(0, len(tokens) - 1, 32)]
    losses = [
        torch.nn.functional.cross_entropy(model(x[None, :-1]).logits[0], x[1:], reduction="sum") for x in passages
    ]
    perplexity = (sum(losses) / (len(tokens) - 1)).exp().item()
    assert abs(float(example(folder, f"--score={text_file}", "--context=32").split()[1]) / perplexity - 1) < 1e-4

    with tempfile.TemporaryDirectory() as work:
        places = [f"--text={text_file}", f"--output={work}/out", f"--record={work}/r.npz"]
        printed = example(folder, "--steps=10", "--batch=2", "--context=32", *places)
        assert np.load(f"{work}/r.npz")["tokens"].tolist() == tokens.tolist()
        tuned = peft.PeftModel.from_pretrained(model, f"{work}/out").eval()
        assert printed.endswith(continuation(tuned, tokenizer)), printed
        loss = sum(tuned(x[None], labels=x[None]).loss * (len(x) - 1) for x in passages) / (len(tokens) - 1)
        scored = example(folder, f"--adapter={work}/out", f"--score={text_file}", "--context=32")
        assert abs(float(scored.split()[1]) / loss.exp().item() - 1) < 1e-4 and loss.exp() < perplexity
    return f"{plain}perplexity {perplexity:.4f} over {len(tokens)} tokens\n"


def record_tiny_model():
    folder = HERE / "tiny_llama"
    folder.mkdir(exist_ok=True)
    steps = tokenizers.pre_tokenizers
    encoding = tokenizers.Tokenizer(tokenizers.models.BPE())
    encoding.pre_tokenizer = steps.Sequence([steps.Digits(True), steps.ByteLevel(add_prefix_space=False)])
    encoding.decoder = tokenizers.decoders.ByteLevel()
    encoding.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    special = ["<|endoftext|>", "<s>"]
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=128, special_tokens=special, show_progress=False)
    encoding.train_from_iterator([TEXT.read_text()], trainer)
    encoding.save(str(folder / "tokenizer.json"), pretty=False)
    torch.manual_seed(2)
    sizes = {"vocab_size": 128, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 64}
    config = transformers.LlamaConfig(**sizes, **heads, rope_theta=500.0, tie_word_embeddings=True, eos_token_id=0)
    model = transformers.LlamaForCausalLM(config)
    for name, value in model.named_parameters():
        value.data.normal_(1 if "norm" in name else 0, 0.4)
    # Tokens that are only part of a character are made unlikely, so that the continuation is text.
    for token in range(128):
        if not (text := encoding.decode([token])) or "\ufffd" in text or not text.isprintable():
            model.model.embed_tokens.weight.data[token] *= 0.1
    model.bfloat16().save_pretrained(folder)
    (folder / "expected.txt").write_text(compare(folder, TEXT))


if len(sys.argv) > 1:
    print(compare(*sys.argv[1:]), end="")
else:
    record_tiny_model()
