"""Instruments, which drive a measured process from outside."""
