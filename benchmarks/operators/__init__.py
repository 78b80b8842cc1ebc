"""Operators as libraries write them for GPUs, on the CPU beside PyTorch."""
