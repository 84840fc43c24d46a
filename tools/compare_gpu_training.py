"""Times transformers' training steps on a model that measure_training has timed.

usage: measure_training RECIPE | tail -n 1 | compare_gpu_training.py eager|compiled [--device cpu]

PyTorch uses autocast to BF16, clipping and fused AdamW. A model with experts has BF16 weights too,
as its grouped products need them. It has no loss for an indexer, which favours PyTorch.
"""

import argparse
import json
import statistics
import sys
import time

import torch
import transformers

WARM_UP_STEPS = 2
TIMED_STEPS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("way", choices=["eager", "compiled"])
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()
    ours = json.load(sys.stdin)
    torch.set_default_device(arguments.device)
    config = transformers.AutoConfig.for_model(**ours["config"])
    has_experts = "n_routed_experts" in ours["config"]
    dtype = torch.bfloat16 if has_experts else torch.float32
    model = transformers.AutoModelForCausalLM.from_config(config).to(dtype).train()
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    if arguments.way == "compiled":
        for module in model.model.layers if has_experts else [model]:
            module.compile()
    ids = torch.randint(config.vocab_size, (ours["batch"], ours["length"]))

    def seconds_of_step() -> float:
        start = time.perf_counter()
        with torch.autocast(arguments.device, torch.bfloat16):
            loss = model(input_ids=ids, labels=ids, use_cache=False).loss
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        norm.item()  # waits for the whole step
        return time.perf_counter() - start

    times = [seconds_of_step() for _ in range(WARM_UP_STEPS + TIMED_STEPS)]
    seconds = statistics.median(times[WARM_UP_STEPS:])
    print(
        f"{arguments.way} PyTorch: {ids.numel() / seconds:.0f} "
        f"tokens/s, kogia {seconds / ours['seconds']:.2f} times as fast"
    )


if __name__ == "__main__":
    main()
