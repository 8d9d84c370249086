"""Seeds that depend on what a draw is for, not on how work was batched or when it was resumed."""

import hashlib
import json


def derive_seed(*parts: object) -> int:
    """48 bits, so that a seed stays exact in any JSON reader."""
    return int.from_bytes(hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).digest()[:6])
