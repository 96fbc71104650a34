"""Decodes PTX for the interpreter in ../native/ptx/. An instruction is one entry in a module's table."""
