from harness.model.device import Device

__all__ = ["Device"]
