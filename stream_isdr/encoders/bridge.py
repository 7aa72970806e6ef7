"""What a record encoder hands to river models."""

from abc import abstractmethod
from typing import Any

from river import base as river

from stream_isdr.sdr import SDR


class RiverBridge(river.Transformer):
    """The river side of `RecordEncoder`."""

    ready: bool
    features: str

    @abstractmethod
    def update(self, record: Any) -> None: ...

    @abstractmethod
    def encode(self, record: Any) -> SDR: ...

    def learn_one(self, x: dict[Any, Any]) -> None:
        self.update(x)

    def transform_one(self, x: dict[Any, Any]) -> dict[Any, Any]:
        return dict.fromkeys(self.encode(x).indices.tolist(), 1.0) if self.ready else {}
