"""Finds the role of each parameter of a user's function, from its name or from --bind."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

from harness.errors import BadInput
from harness.frontends.discovery.signature import Signature
from harness.kernels.planners import Role
from harness.model.problem import OperationName
from harness.toolchain.cpp_parser import Parameter
from harness.toolchain.cpp_text import WORD

EXPECTED = "A, B, C, M, N, K and optionally alpha, beta, lda, ldb, ldc (for a GEMV: A, x, y, M, N)"
SIZES = ("M", "N", "K")
_ROLES = ("A", "B", "C", "x", "y", *SIZES, "alpha", "beta", "lda", "ldb", "ldc")


def _table(**names: str) -> dict[str, str]:
    return {name: role for role, text in names.items() for name in text.split()}


_DECORATIONS = re.compile("d|dev|device|gpu|g|gmem|global|p|ptr|mat|matrix|vec|in|input|dim|size|data|buf|h|host|num")
_MATRICES = _table(
    A="a lhs left m m1 mat1 matrix1 input1 in1 mat matrix",
    B="b rhs right n m2 mat2 matrix2 input2 in2",
    C="c out output result res p outputc outc",
    x="x v vec vector",
    y="y",
)
_SCALARS = _table(alpha="alpha", beta="beta")
_NUMBERS = _SCALARS | _table(
    M="m rows nrows",
    N="n width size dim cols ncols columns",
    K="k inner depth",
    lda="lda stridea astride",
    ldb="ldb strideb bstride",
    ldc="ldc stridec cstride",
)
for _matrix, _sizes in {"a": "MK", "b": "KN", "c": "MN"}.items():  # hA, wB, numARows, cols_b
    for _size, _extents in zip(_sizes, ("h height row rows", "w width col cols columns"), strict=True):
        _NUMBERS |= {name: _size for each in _extents.split() for name in (each + _matrix, _matrix + each)}


def role_of_name(name: str, is_pointer: bool) -> str | None:
    """Match a name to a role, ignoring decorations: `d_A`, `matA`, `Ad` and `a_ptr` are all A."""
    words = [word.lower() for word in re.findall(r"[A-Z]{2,}(?![a-z])|[A-Z]?[a-z]+[0-9]*|[A-Z][0-9]*|[0-9]+", name)]
    whole, bare = "".join(words), "".join(word for word in words if not _DECORATIONS.fullmatch(word))
    if not is_pointer:  # a typedef may still hide a pointer
        return _NUMBERS.get(whole) or _NUMBERS.get(bare) or _table(A="a", B="b", C="c").get(bare)
    undecorated = "".join(word for word in words if word not in ("d", "h", "dev", "device", "gpu", "ptr"))
    forms = (whole, bare, undecorated, re.sub(r"^d(?=.$)|(?<=^.)d$", "", whole))
    return next(filter(None, map((_MATRICES | _SCALARS).get, forms)), None)


def parse_bind(text: str | None) -> dict[str, Role]:
    """Read a value of --bind, such as `N=K,K=N,stages=2`."""
    binding: dict[str, Role] = {}
    for item in text.split(",") if text else ():
        name, _, role = (part.strip() for part in item.partition("="))
        value = role if role in _ROLES else _number(role)
        if value is None or not WORD.fullmatch(name) or name in binding:
            raise BadInput(
                f"--bind takes PARAMETER=ROLE once for each parameter, where a role is a number or one of "
                f"{', '.join(_ROLES)}; not '{item.strip()}'"
            )
        binding[name] = value
    return binding


def spelled_bind(binding: Mapping[str, Role]) -> str | None:
    return ",".join(f"{name}={role}" for name, role in binding.items()) or None


def _number(text: str) -> float | None:
    words = {"true": "1", "false": "0", "nullptr": "0", "NULL": "0"}
    try:
        value = float(words.get(text) or text.rstrip("fFuUlL"))
    except ValueError:
        return None
    if not math.isfinite(value) or abs(value) >= 2**53:
        return None
    return int(value) if value.is_integer() else value


def _by_convention(function: Signature) -> dict[int, str]:
    """Apply LeetGPU's fixed order of `solve`'s sizes, whatever their names. In its plain product N is the inner one."""
    kinds = "".join("p" if each.is_pointer else "f" if "float" in each.type else "i" for each in function.parameters)
    if function.name != "solve" or role_of_name(function.parameters[1].name if kinds[1:] else "", True) == "x":
        return {}
    is_half = bool(kinds) and "half" in function.parameters[0].type
    order = {("pppiii", False): "MKN", ("pppiiiff", True): "MNK"}.get((kinds, is_half), "")
    return dict(enumerate(order, start=3))


def _role(function: Signature, parameter: Parameter) -> Role | None:
    if re.search(r"\b(cudaStream_t|CUstream|cublas\w*Handle_t)\b", parameter.type):
        return 0
    return role_of_name(parameter.name, parameter.is_pointer) or _fixed_value(function, parameter)


def _fixed_value(function: Signature, parameter: Parameter) -> float | None:
    """Return the parameter's default, or 0 if the function never uses it."""
    if parameter.default:
        return _number(parameter.default)
    return None if parameter.name in WORD.findall(function.body) else 0


@dataclass(frozen=True)
class Binding:
    """A function's roles, as --bind names them. None stands for an unknown role."""

    function: Signature
    named: tuple[Role | None, ...]

    @classmethod
    def of(cls, function: Signature, bound: Mapping[str, Role]) -> "Binding":
        """Assign the roles. If two names suggest one matrix, as `B` and `DB` do, the bound or shorter one gets it."""
        fixed, parameters = _by_convention(function), function.parameters
        roles = [
            bound.get(each.name, fixed.get(index) or _role(function, each)) for index, each in enumerate(parameters)
        ]
        for matrix in "ABC":
            rivals = [index for index, role in enumerate(roles) if role == matrix]
            for index in sorted(rivals, key=lambda i: (parameters[i].name not in bound, len(parameters[i].name)))[1:]:
                roles[index] = _fixed_value(function, parameters[index])
        return cls(function, tuple(roles))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.function.parameters)

    @property
    def op(self) -> OperationName:
        """The operation. Tensara's GEMV calls its vector `input_b`, and is recognised by having no N."""
        is_tensaras = self.function.name == "solution" and self.named == ("A", "B", "C", "M", "K")
        return "gemv" if "x" in self.named or is_tensaras else "gemm"

    @property
    def roles(self) -> tuple[Role, ...]:
        """The roles as planners name them: a GEMV's x, y and N become B, C and K."""
        renamed: dict[Role, Role] = {"x": "B", "y": "C", "N": "K"} if self.op == "gemv" else {}
        return tuple(renamed.get(role, role) for role in self.named if role is not None)

    @property
    def takes_tensors(self) -> bool:
        return any(parameter.is_tensor for parameter in self.function.parameters)

    @property
    def sizes(self) -> set[Role]:
        if self.takes_tensors:
            return {"M", "K"} if self.op == "gemv" else set(SIZES)
        return set(self.roles) & set(SIZES)

    @property
    def has_matrices(self) -> bool:
        needed = "AB" if self.function.returns_tensor and "C" not in self.roles else "ABC"
        return all(self.roles.count(name) == 1 for name in needed) and "y" not in self.roles

    @property
    def is_complete(self) -> bool:
        """Whether every role is known and none is missing. A kernel with no guard on its rows may lack M."""
        if self.op == "gemv":
            has_sizes = self.sizes == {"M", "K"}
        else:
            has_sizes = len(self.sizes) in (1, 3) or (self.function.is_kernel and self.sizes == {"N", "K"})
        return None not in self.named and self.has_matrices and has_sizes

    def guess(self) -> dict[str, Role] | None:
        """Give the remaining roles, in their usual order, to the parameters whose roles are unknown."""
        spare: dict[str, list[Role]] = {
            "matrix": [name for name in "ABC" if name not in self.roles],
            "real": [name for name in ("alpha", "beta") if name not in self.roles],
            "size": [name for name in SIZES if name not in self.sizes and (name != "N" or self.op == "gemm")],
        }
        guessed: dict[str, Role] = {}
        for parameter, role in zip(self.function.parameters, self.named, strict=True):
            if role is None:
                if "CUtensorMap" in parameter.type:  # only a launcher can make one
                    return None
                is_real = re.search(r"\b(float|double|half)\b", parameter.type)
                left = spare["matrix" if parameter.is_pointer else "real" if is_real else "size"]
                is_off = parameter.is_pointer or "bool" in parameter.type
                guessed[parameter.name] = (
                    left.pop(0) if left else 0 if is_off else 2 if "stage" in parameter.name.lower() else 1
                )
        whole = Binding(
            self.function,
            tuple(guessed[name] if role is None else role for name, role in zip(self.names, self.named, strict=True)),
        )
        return guessed if whole.is_complete else None

    def complaint(self) -> str:
        unknown = [f"'{name}'" for name, role in zip(self.names, self.named, strict=True) if role is None]
        if unknown:
            verb = "is" if len(unknown) == 1 else "are"
            return (
                f"cannot tell what {' and '.join(unknown)} of {self.function.name} {verb}. "
                f"Parameters are matched by name, or by --bind: {EXPECTED}"
            )
        return (
            f"{self.function.name} takes {', '.join(self.names) or 'nothing'}; a product takes one each of {EXPECTED}"
        )
