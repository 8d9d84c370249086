"""Devices, memory estimates and the launch of training processes."""
