"""Loads a server on loopback with many clients, some of which leave or send nonsense.

usage: soak_server.py build/kogia tests/data/chat [--seconds 600] [--clients 32]

It fails if an answer differs from the one that a fresh server gave alone, if the server crashes or
is left with requests, or if its memory in the last quarter is over 10% above that in the second.
"""

import argparse
import json
import random
import socket
import statistics
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from serving import Json, Server, kogia_command, running, vocabulary_of

Request = tuple[str, Json]

QUESTIONS = ["Say hello.", "Count to six.", "What is the weather in Paris?", "Compare two towns."]
# The members that hold what the model said. The others hold ids, times and cached tokens.
SAID = {"text", "content", "reasoning_content", "thinking", "delta", "name", "arguments"}
SAID |= {"partial_json", "city", "token_ids", "finish_reason", "stop_reason"}
MEMORY_SAMPLES = 20


def said(value: Any, key: str = "") -> str:
    if isinstance(value, dict):
        is_keep_alive = value.get("type") == "response.in_progress"
        return "" if is_keep_alive else "".join(said(item, name) for name, item in value.items())
    if isinstance(value, list):
        return "".join(said(item, key) for item in value)
    return str(value) if key in SAID and value is not None else ""


def answer(server: Server, request: Request) -> str:
    return said(list(server.events(*request)))


def make_request(dice: random.Random, vocabulary: int, chats: bool) -> Request:
    """Many share a start, as conversations do."""
    start = random.Random(dice.randrange(4)).choices(range(vocabulary), k=dice.randrange(1500))
    ids = start + dice.choices(range(vocabulary), k=dice.randint(1, 50))
    body: Json = {"max_tokens": dice.randint(1, 100), "stream": dice.random() < 0.6}
    body |= {"temperature": dice.choice([0, 1]), "seed": dice.randrange(1000)}
    api = dice.choice(["completions", "chat/completions", "responses", "messages"])
    if api == "completions" or not chats:
        return "/v1/completions", body | {"prompt": ids}
    system = {"role": "system", "content": " ".join(map(str, ids[::4]))}
    turns = [system, {"role": "user", "content": dice.choice(QUESTIONS)}]
    tool: Json = {"name": "get_weather"}
    if api == "chat/completions":
        tool = {"type": "function", "function": tool}
    elif api == "responses":
        tool["type"] = "function"
    body |= {"tools": [tool], "thinking": {"type": dice.choice(["enabled", "disabled"])}}
    return f"/v1/{api}", body | {"input" if api == "responses" else "messages": turns}


def as_bytes(request: Request) -> bytes:
    path, body = request[0], json.dumps(request[1])
    return f"POST {path} HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()


def send_and_leave(server: Server, data: bytes, patience: float) -> bytes:
    """Returns the start of the response, if it comes in time."""
    with closing(socket.create_connection(("127.0.0.1", server.port))) as connection:
        connection.sendall(data)
        connection.settimeout(patience)
        try:
            return connection.recv(200)
        except TimeoutError:
            return b""


def damage(dice: random.Random, data: bytes) -> bytes:
    at = dice.randrange(dice.choice([60, 200, len(data)]))
    return data[:at] + (dice.randbytes(1) + data[at + 1 :] if dice.random() < 0.8 else b"")


class Soak:
    def __init__(self, options: argparse.Namespace) -> None:
        self.vocabulary = vocabulary_of(options.kogia, options.model)
        self.command = kogia_command(options.kogia, options.model, options.flags)
        with running(self.command) as server:
            probe = as_bytes(("/v1/responses/input_tokens", {"input": "Hi"}))
            self.chats = b" 200 " in send_and_leave(server, probe, 60)
            dice = random.Random(0)
            requests = [make_request(dice, self.vocabulary, self.chats) for _ in range(64)]
            self.known = [(request, answer(server, request)) for request in requests]

    def client(self, server: Server, seed: int, deadline: float) -> Counter[str]:
        dice = random.Random(seed)
        counts: Counter[str] = Counter()
        while time.monotonic() < deadline:
            kind = dice.choices(["right", "left", "malformed"], [6, 2, 2])[0]
            if kind == "right":
                request, expected = dice.choice(self.known)
                if (got := answer(server, request)) != expected:
                    print(f"{request[0]} said {got!r}, not {expected!r}", file=sys.stderr)
                    kind = "wrong"
            else:
                data = as_bytes(make_request(dice, self.vocabulary, self.chats))
                data = damage(dice, data) if kind == "malformed" else data
                if b" 500 " in send_and_leave(server, data, dice.uniform(0.001, 0.3)):
                    kind = "wrong"
            counts[kind] += 1
        return counts


def resident_megabytes(server: Server) -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(server.process.pid)])) / 1000


def becomes_idle(server: Server) -> bool:
    idle = {"kogia_requests_running 0", "kogia_requests_waiting 0", "kogia_connections 1"}
    for _ in range(100):
        if idle <= set(server.get("/metrics")[1].splitlines()):
            return True
        time.sleep(0.1)
    return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kogia", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--flags", default="--no-cache --memory 0.05", help="for kogia serve")
    parser.add_argument("--growth", type=float, default=10, help="of memory allowed, in percent")
    options = parser.parse_args()
    soak = Soak(options)

    memory = []
    with running(soak.command) as server, ThreadPoolExecutor(options.clients) as pool:
        deadline = time.monotonic() + options.seconds
        clients = [
            pool.submit(soak.client, server, n + 1, deadline) for n in range(options.clients)
        ]
        for _ in range(MEMORY_SAMPLES):
            time.sleep(options.seconds / MEMORY_SAMPLES)
            memory.append(resident_megabytes(server))
        counts = sum((client.result() for client in clients), Counter[str]())
        is_idle = becomes_idle(server)

    quarter = MEMORY_SAMPLES // 4
    growth = statistics.median(memory[-quarter:]) / statistics.median(memory[quarter : 2 * quarter])
    print(", ".join(f"{counts[kind]} {kind}" for kind in ("right", "wrong", "left", "malformed")))
    print("resident MB:", *(f"{sample:.0f}" for sample in memory), f"({growth - 1:+.1%})")
    faults = {
        "wrong answers": counts["wrong"] > 0 or counts["right"] == 0,
        "requests left behind": not is_idle,
        "growing memory": growth > 1 + options.growth / 100,
        f"exit status {server.process.returncode}": server.process.returncode != 0,
    }
    if any(faults.values()):
        sys.exit("failed: " + ", ".join(fault for fault, found in faults.items() if found))


if __name__ == "__main__":
    main()
