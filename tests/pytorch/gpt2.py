"""Runs the gpt2 example beside transformers and peft, from the same start. See README.md."""

import pathlib
import re
import subprocess
import sys
import tempfile

import numpy as np
import peft
import tokenizers
import torch
import transformers

HERE = pathlib.Path(__file__).parent
PROMPT = "The tape"
FLAGS = ["--steps=10", "--batch=2", "--context=32", "--temperature=0", "--tokens=12", f"--prompt={PROMPT}"]
TEXT = """The tape remembers each op, and it's walked once: backwards.  Two spaces, a\ttab, and 1,234.5 numbers!

We'll see whether they've kept naïve café, Ελληνικά, 日本語 and 🙂 apart.\u00a0A hard space precedes this.
<|endoftext|>The tape is flat.   The rules are ordinary expressions, and the tape records the rules.
"""


def compare(model_folder, text_file):
    """Gives the reference's token count, losses and continuation, after checking that the example agrees."""
    with tempfile.TemporaryDirectory() as work:
        places = [f"--model={model_folder}", f"--text={text_file}", f"--output={work}/out", f"--record={work}/r.npz"]
        printed = subprocess.check_output([HERE / "../../build/examples/gpt2", *FLAGS, *places], text=True)
        record = {name: torch.from_numpy(array) for name, array in np.load(f"{work}/r.npz").items()}
        saved, report = transformers.GPT2LMHeadModel.from_pretrained(f"{work}/out", output_loading_info=True)
        tokenizer = transformers.AutoTokenizer.from_pretrained(f"{work}/out")
        assert not any(report.values()), report
    assert tokenizer(pathlib.Path(text_file).read_text())["input_ids"] == record["tokens"].tolist()

    config = peft.LoraConfig(r=8, lora_alpha=16, target_modules=["c_attn"], fan_in_fan_out=True)
    model = peft.get_peft_model(transformers.GPT2LMHeadModel.from_pretrained(model_folder), config).eval()
    trained = {name: value for name, value in model.named_parameters() if value.requires_grad}
    for name, value in trained.items():
        value.data = record[re.sub(r".*transformer\.(.*)\.(lora_.)\.default", r"\1.\2", name)].clone()
    adam = torch.optim.AdamW(trained.values(), 1e-3)
    losses = []
    for step in range(1, 11):
        batch = record[f"batch.{step}"]
        logits = model(batch[:, :-1]).logits
        if step == 1:
            logit_error = (logits - record["logits"]).abs().max().item()
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())
        adam.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained.values(), 1)
        adam.step()
        losses.append(loss.item())

    loss_error = max(abs(float(got) - want) for got, want in zip(re.findall(r"loss (\S+)", printed), losses))
    merged = model.merge_and_unload()
    weight_error = max((a - b).abs().max().item() for a, b in zip(merged.parameters(), saved.parameters()))
    written = merged.generate(**tokenizer(PROMPT, return_tensors="pt"), max_new_tokens=12, do_sample=False)
    print(f"largest differences: logits {logit_error:.1e}, losses {loss_error:.1e}, weights {weight_error:.1e}")
    assert max(logit_error, loss_error, weight_error) < 1e-3
    assert printed.endswith(tokenizer.decode(written[0]) + "\n"), printed
    return len(record["tokens"]), losses, tokenizer.decode(written[0])


def record_tiny_model():
    folder = HERE / "tiny_gpt2"
    folder.mkdir(exist_ok=True)
    (folder / "text.txt").write_text(TEXT)
    encoding = tokenizers.ByteLevelBPETokenizer()
    encoding.train_from_iterator([TEXT], 340, min_frequency=1, special_tokens=["<|endoftext|>"], show_progress=False)
    encoding.save_model(str(folder))
    torch.manual_seed(1)
    sizes = {"vocab_size": 340, "n_positions": 40, "n_embd": 12, "n_layer": 2, "n_head": 3}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    for name, value in model.named_parameters():
        value.data.normal_(1 if "ln_" in name and "weight" in name else 0, 0.4)
    # Tokens that are only part of a character are made unlikely, so that the continuation is text.
    for token in range(340):
        if "\ufffd" in encoding.decode([token]) or not encoding.decode([token]).isprintable():
            model.transformer.wte.weight.data[token] *= 0.1
    model.save_pretrained(folder)
    count, losses, written = compare(folder, folder / "text.txt")
    lines = [f"learning from {count} tokens", *(f"step {i + 1}  loss {x:.5f}" for i, x in enumerate(losses)), written]
    (folder / "expected.txt").write_text("\n".join(lines) + "\n")


if len(sys.argv) > 1:
    print(compare(*sys.argv[1:]))
else:
    record_tiny_model()
