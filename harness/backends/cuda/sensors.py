"""Reads the card's clocks and throttling. Nothing here changes a setting."""

import time
from typing import Any

import pynvml

_THROTTLES = {0x4: "power cap", 0x8: "hardware slowdown", 0x20: "thermal", 0x40: "thermal", 0x80: "power brake"}
LONGEST_SETTLE = 1.5  # seconds


class Sensors:
    """Reads one card through NVML. Where NVML is missing or refuses, nothing is reported."""

    def __init__(self, pci_bus_id: str) -> None:
        self.driver_version = "unknown"
        self._card = None
        try:
            pynvml.nvmlInit()
            self.driver_version = str(pynvml.nvmlSystemGetDriverVersion())
            self._card = pynvml.nvmlDeviceGetHandleByPciBusId(pci_bus_id)
        except pynvml.NVMLError:
            pass

    def read(self) -> dict[str, Any]:
        if self._card is None:
            return {}
        try:
            reasons = pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(self._card)
            return {
                "sm_mhz": pynvml.nvmlDeviceGetClockInfo(self._card, pynvml.NVML_CLOCK_SM),
                "memory_mhz": pynvml.nvmlDeviceGetClockInfo(self._card, pynvml.NVML_CLOCK_MEM),
                "throttled": sorted({name for bit, name in _THROTTLES.items() if reasons & bit}),
            }
        except pynvml.NVMLError:
            return {}

    def settle(self) -> None:
        """Wait until throttling ends, or else a kernel after one at the power limit starts on a lowered clock."""
        end = time.monotonic() + LONGEST_SETTLE
        while self.read().get("throttled") and time.monotonic() < end:
            time.sleep(0.02)
