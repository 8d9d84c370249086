"""Optimizers: AdamW, Muon and DeepSpeed ZeRO."""
