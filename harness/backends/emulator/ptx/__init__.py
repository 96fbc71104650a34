"""Decodes PTX for the interpreter in cu/emulator/ptx/. An instruction is one entry in a module's table."""
