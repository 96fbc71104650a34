"""Measures what no kernel can pass on this card."""

from harness.backends.cuda.probes import ANY_CARD, PROBES, WORD
from harness.backends.protocol import Backend
from harness.model.plan import Pass, Plan
from harness.run import timing
from harness.system.threads import in_parallel

READ_BYTES = 2**30
LAUNCHES = 4


def _rates(backend: Backend, name: str, hold: float) -> dict[str, float]:
    probe = PROBES[name]
    plan, nbytes, work = probe.plan(backend.load(probe.source, probe.entry), backend.device, READ_BYTES)
    with backend.allocate(nbytes) as data, backend.record(plan, [{"data": data}] * LAUNCHES) as replay:
        data.fill(WORD)
        backend.settle()
        replay()
        times = {name: timing.measure(replay, 5).median}
        if hold:
            times[f"{name}_held"] = timing.held(replay, hold)
    return {key: LAUNCHES * work / ms / 1e6 for key, ms in times.items()}


def measure_ceilings(backend: Backend, hold: float = 0) -> dict[str, float]:
    """Measure a CUDA card's ceilings. With `hold`, each also gets a `NAME_held`, over that many seconds."""
    if backend.device.arch is None or not backend.device.timed:
        return {}
    probes = {name: probe for name, probe in PROBES.items() if backend.device.supports(probe.needs)}
    in_parallel(lambda probe: backend.load(probe.source, probe.entry), probes.values())
    rates = {key: rate for name in probes for key, rate in _rates(backend, name, hold).items()}
    return rates | {key.replace("split", "half"): 3 * rate for key, rate in rates.items() if key.startswith("split")}


def measure_launch(backend: Backend) -> float:
    """Measure an empty kernel's milliseconds as every kernel's are measured, in a graph of launches."""
    plan = Plan((Pass(backend.load(ANY_CARD, "nothing"), (1,), (0,)),))
    with backend.record(plan, [{}] * timing.LAUNCHES) as replay:
        replay()
        return timing.measure(replay, 5).median / timing.LAUNCHES
