from harness.system.paths import CASUAL_OUTPUT, CU, INCLUDE, PACKAGE, SUPPORT, cache_folder, portable

__all__ = ["CASUAL_OUTPUT", "CU", "INCLUDE", "PACKAGE", "SUPPORT", "cache_folder", "portable"]
