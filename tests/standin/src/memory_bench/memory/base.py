from abc import ABC, abstractmethod


class MemoryProvider(ABC):
    def initialize(self):
        return None

    def prepare(self, store_dir, unit_ids=None, reset=True):
        return None

    @abstractmethod
    def ingest(self, documents): ...

    @abstractmethod
    def retrieve(self, query, k=10, user_id=None, query_timestamp=None): ...

    def cleanup(self):
        return None
