"""`isdr learn`."""

from stream_isdr.tasks.learn.settings import LearnSettings
from stream_isdr.tasks.learn.task import LearnTask

__all__ = ["LearnSettings", "LearnTask"]
