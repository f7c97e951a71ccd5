"""Number the cameras' events, and queue them for receivers that each read at their own pace."""

import asyncio
import time
from collections import Counter, deque

from lookonce_client.results import Event

MAX_KEPT = 1000


class EventLog:
    """Publishing never waits. A receiver that falls too far behind loses its oldest events."""

    def __init__(self) -> None:
        # Ids go on rising over a restart, so that a receiver can tell a repeat by its id.
        self.next_id = int(time.time() * 1000)
        self.undelivered: Counter[tuple[str, str]] = Counter()
        self._kept: deque[Event] = deque(maxlen=MAX_KEPT)
        self._receivers: set[Receiver] = set()

    def publish(self, camera: str, event: Event) -> Event:
        """Return the event as receivers get it, with its id and its camera."""
        event = event.model_copy(update={"id": self.next_id, "camera": camera})
        self.next_id += 1
        self._kept.append(event)
        for receiver in self._receivers:
            receiver.offer(event)
        return event

    def subscribe(self, kind: str, after: int | None = None) -> "Receiver":
        """A receiver of all later events, and of those still kept that follow the id `after`."""
        receiver = Receiver(kind, self)
        if after is not None:
            for event in self._kept:
                if (event.id or 0) > after:
                    receiver.offer(event)
        self._receivers.add(receiver)
        return receiver

    def unsubscribe(self, receiver: "Receiver") -> None:
        self._receivers.discard(receiver)


class Receiver:
    """The events that wait for one `kind` of receiver: sse, webhook or mqtt."""

    def __init__(self, kind: str, log: EventLog) -> None:
        self._kind, self._log = kind, log
        self.waiting: asyncio.Queue[Event] = asyncio.Queue(MAX_KEPT)

    def offer(self, event: Event) -> None:
        if self.waiting.full():
            self.give_up(self.waiting.get_nowait())
            self.waiting.task_done()
        self.waiting.put_nowait(event)

    def give_up(self, event: Event) -> None:
        self._log.undelivered[event.camera or "", self._kind] += 1
