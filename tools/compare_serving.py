"""Measures one stream against eight, and the time to the first token over a long history.

usage: compare_serving.py build/kogia MODEL [--peer 'llama-server -m M.gguf -np 8 --port {port}']

The peer, which must listen on 127.0.0.1, runs in turns with kogia and gets the same streams.
Prompts are random ids, and replies are sampled, so that streams do not choose the same experts. A
rate is all new tokens over the time from the first request to the last reply.
"""

import argparse
import random
import shlex
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from serving import Json, Server, kogia_command, running, vocabulary_of

STREAMS = 8
TURN = 32  # tokens in each later question, and in each answer


def random_ids(dice: random.Random, vocabulary: int, count: int) -> list[int]:
    return dice.choices(range(3, vocabulary), k=count)


def completion(prompt: list[int], new_tokens: int) -> Json:
    sampling = {"temperature": 1, "top_k": 40, "top_p": 1, "min_p": 0, "seed": prompt[-1]}
    return {"prompt": prompt, "max_tokens": new_tokens, "ignore_eos": True, **sampling}


def total_rate(server: Server, prompts: list[list[int]], new_tokens: int) -> float:
    def complete(prompt: list[int]) -> int:
        (reply,) = server.events("/v1/completions", completion(prompt, new_tokens))
        return int(reply["usage"]["completion_tokens"])

    start = time.perf_counter()
    with ThreadPoolExecutor(len(prompts)) as pool:
        return sum(pool.map(complete, prompts)) / (time.perf_counter() - start)


def compare_streams(options: argparse.Namespace, vocabulary: int) -> None:
    commands = {"kogia": kogia_command(options.kogia, options.model, f"--no-cache {options.flags}")}
    if options.peer:
        commands["peer"] = shlex.split(options.peer)
    rates: dict[tuple[str, int], list[float]] = defaultdict(list)
    for number in range(options.rounds):
        for name, command in commands.items():
            dice = random.Random(number)
            prompts = [random_ids(dice, vocabulary, options.prompt) for _ in range(2 * STREAMS + 1)]
            with running(command) as server:
                total_rate(server, prompts[:STREAMS], 4)  # touches the weights and fresh memory
                for batch in (prompts[-1:], prompts[STREAMS:-1]):
                    rates[name, len(batch)].append(total_rate(server, batch, options.new))
                    print(name, len(batch), f"{rates[name, len(batch)][-1]:.1f}", file=sys.stderr)

    print(f"| Tokens a second | One stream | {STREAMS} streams | Gain |\n|---|---:|---:|---:|")
    for name in commands:
        one, many = (statistics.median(rates[name, streams]) for streams in (1, STREAMS))
        print(f"| {name} | {one:.1f} | {many:.1f} | {many / one:.2f}× |")


def take_turn(server: Server, history: list[int]) -> tuple[float, int]:
    """Adds the reply to `history`. Returns the seconds to its first token, and tokens cached."""
    body = completion(list(history), TURN)
    body |= {"stream": True, "stream_options": {"include_usage": True}}
    start = time.perf_counter()
    arrivals = []
    for event in server.events("/v1/completions", body):
        for choice in event["choices"]:
            history += choice["token_ids"]
            arrivals += [time.perf_counter() - start] * len(choice["token_ids"])
    return arrivals[0], event["usage"]["prompt_tokens_details"]["cached_tokens"]


def compare_turns(options: argparse.Namespace, vocabulary: int) -> None:
    dice = random.Random(0)
    history = random_ids(dice, vocabulary, options.history)
    turns = {}
    with tempfile.TemporaryDirectory() as cache:
        flags = f"--cache-dir {shlex.quote(cache)} {options.flags}"
        for names in (["First turn", "Second turn"], ["Next turn, after a restart"]):
            with running(kogia_command(options.kogia, options.model, flags)) as server:
                for name in names:
                    turns[name] = take_turn(server, history)
                    history += random_ids(dice, vocabulary, TURN)

    print(f"\n| {options.history:,} tokens | Cached | First token | Share |\n|---|---:|---:|---:|")
    for name, (seconds, cached) in turns.items():
        print(f"| {name} | {cached:,} | {seconds:.3f} s | {seconds / turns['First turn'][0]:.2%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kogia", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--peer", help="a server's command, with {port} in place of its port")
    parser.add_argument("--flags", default="--draft 0", help="for kogia serve")
    parser.add_argument("--rounds", type=int, default=3, help="0 leaves the streams out")
    parser.add_argument("--prompt", type=int, default=16, help="tokens in each stream's prompt")
    parser.add_argument("--new", type=int, default=128, help="tokens in each stream's reply")
    parser.add_argument("--history", type=int, default=32768, help="0 leaves the turns out")
    options = parser.parse_args()
    vocabulary = vocabulary_of(options.kogia, options.model)
    if options.rounds > 0:
        compare_streams(options, vocabulary)
    if options.history > 0:
        compare_turns(options, vocabulary)


if __name__ == "__main__":
    main()
