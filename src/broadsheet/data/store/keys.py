"""Digests of ids, keyed by the store's own secret."""

import hashlib


class Keys:
    def __init__(self, secret: str) -> None:
        self._keyed = hashlib.blake2b(key=bytes.fromhex(secret), digest_size=16)

    def of(self, text: str) -> bytes:
        digest = self._keyed.copy()
        digest.update(text.encode())
        return digest.digest()

    def number(self, text: str) -> int:
        return int.from_bytes(self.of(text)[:8], signed=True)

    def reader(self, user: str | None) -> int | None:
        """All that the store keeps of an erased reader."""
        return None if user is None else self.number(user)

    def signature(self, text: str) -> str:
        """Safe to hand out: no id can hold the character that sets it apart from their digests."""
        return self.of(f"\0{text}").hex()
