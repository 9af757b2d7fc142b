"""The libraries and programs that maxpool is compared with."""
