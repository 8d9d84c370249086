from collections import namedtuple

LoRARequest = namedtuple("LoRARequest", ["name", "number", "path"])
