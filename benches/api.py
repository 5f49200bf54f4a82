"""Starts `logbale serve`, and calls its API with as little work as a client can do."""

import asyncio
import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from measure import Command, free_port, server

TOKEN = "a-token-for-the-benchmarks"


@dataclass(frozen=True)
class Service:
    process: subprocess.Popen[bytes]
    port: int

    def memory(self, field: str) -> int:
        """In bytes. The field is `VmRSS` for now, and `VmHWM` for the peak."""
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split(f"{field}:")[1].split()[0]) * 1024

    def cpu_seconds(self) -> float:
        threads = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


@contextmanager
def serving(logbale: Path, home: Path, flags: Command = (), settings: Command = ()) -> Iterator[Service]:
    """It is killed with SIGKILL at the end of the block."""
    port = free_port()
    serve: Command = [logbale, "--home", home, "serve", "--listen", f"127.0.0.1:{port}", *flags]
    with server(
        ["env", f"LOGBALE_TOKEN={TOKEN}", *settings, *serve], f"http://127.0.0.1:{port}/health/ready"
    ) as process:
        yield Service(process, port)


class Client:
    """One connection, kept open."""

    def __init__(self, service: Service) -> None:
        self.port = service.port

    async def __aenter__(self) -> Self:
        self.replies, self.requests = await asyncio.open_connection("127.0.0.1", self.port)
        return self

    async def __aexit__(self, *_: object) -> None:
        self.requests.close()

    async def call(self, path: str, body: object = None) -> Any:
        """A POST if there is a body, and else a GET."""
        text = "" if body is None else json.dumps(body)
        headers = f"Host: bench\r\nAuthorization: Bearer {TOKEN}\r\nContent-Type: application/json\r\nContent-Length: {len(text)}"
        self.requests.write(f"{'POST' if text else 'GET'} /api/v1/{path} HTTP/1.1\r\n{headers}\r\n\r\n{text}".encode())
        head = await self.replies.readuntil(b"\r\n\r\n")
        reply = await self.replies.readexactly(int(head.split(b"content-length: ")[1].split(b"\r")[0]))
        if not head.startswith(b"HTTP/1.1 20"):
            raise RuntimeError(f"{path}: {reply.decode()}")
        return json.loads(reply)
