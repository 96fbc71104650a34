"""Finds and describes OpenCL devices. They are numbered across all platforms."""

import contextlib
from typing import Any

import psutil
import pyopencl as cl

from harness.errors import Unavailable
from harness.model.device import Device

HOW_TO_GET = "install your device's driver, or POCL for the CPU (`apt install pocl-opencl-icd`; conda-forge's pocl-cpu)"


def find_device(index: int) -> Any:
    devices = []
    with contextlib.suppress(cl.Error):  # having no platform is an error to OpenCL
        for platform in cl.get_platforms():
            with contextlib.suppress(cl.Error):  # and so is a platform with no device
                devices += platform.get_devices()
    if not devices:
        raise Unavailable(f"no OpenCL device was found: {HOW_TO_GET}")
    if index >= len(devices):
        raise Unavailable(f"there is no OpenCL device {index}; this machine has {len(devices)}")
    return devices[index]


def is_cpu(device: Any) -> bool:
    return bool(device.type & cl.device_type.CPU)


def describe(device: Any) -> Device:
    """Describe a device. A run's buffers lie in one allocation, so its memory is the largest one allowed."""
    cpu, memory = is_cpu(device), min(device.global_mem_size, device.max_mem_alloc_size)
    return Device(
        "opencl",
        f"{device.name.strip()} (OpenCL)",  # a card that CUDA also drives must not get the same name
        min(memory, psutil.virtual_memory().available) if cpu else memory,
        processors=device.max_compute_units,
        shared_bytes=device.local_mem_size,
        block_threads=device.max_work_group_size,
        alignment=max(256, device.mem_base_addr_align // 8),
        takes_unaligned=False,
        shares_host_memory=cpu,
        slowest_rate=1e7 if cpu else 2e8,
        default_sizes={"compute": 256 if cpu else 1024, "memory": 4096},
        default_ladder="portable",
        versions={"opencl": " ".join(device.platform.version.split()[:4]), "driver": device.driver_version.strip()},
    )
