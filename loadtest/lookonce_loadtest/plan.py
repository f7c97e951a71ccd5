"""What a load test sends, how hard, and for how long."""

from dataclasses import dataclass
from typing import Literal

# `v2` is the Open Inference Protocol's binary form.
Body = Literal["raw", "multipart", "base64", "v2"]


@dataclass(frozen=True)
class Plan:
    """A load test's settings. Without a `rate`, each client sends when its last answer is back."""

    url: str
    images: tuple[bytes, ...]
    clients: int = 8
    # Images a second in all, sent on schedule however slow the answers are.
    rate: float | None = None
    stream: bool = False
    body: Body = "raw"
    seconds: float = 10.0
    warm_up: float = 1.0
    timeout: float = 10.0
    api_key: str | None = None

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}
