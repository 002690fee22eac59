"""Compiled code for the memory of streams. Other packages call it through `face.Engine`."""
