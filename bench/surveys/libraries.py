"""lapipe's functions in each peer, as a user of that library would call them."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any, cast

import numpy as np

from surveys.case import Instance
from surveys.data import input_type
from surveys.sparse_matrices import KINDS, SparseOperand
from surveys.translate import Names, as_function

Array = Any
Function = Callable[..., list[Array]]


@dataclass(frozen=True)
class Library:
    prepare: Callable[[Instance], Function]
    upload: Callable[[Array], Array]
    download: Callable[[Array], Array]
    wait: Callable[[list[Array]], object]
    free_memory: Callable[[], object] = lambda: None
    upload_csr: Callable[[Any], Any] = lambda matrix: matrix  # from SciPy's

    def upload_any(self, x: Array | SparseOperand) -> Array:
        return x.converted(self.upload_csr) if isinstance(x, SparseOperand) else self.upload(x)


@dataclass(frozen=True)
class Updater:
    """x.at[index] for a library whose arrays are changed in place."""

    copy: Array
    add_at: Callable[[Array, Array, Array], object]
    index: Any = None

    def __getitem__(self, index: Any) -> Updater:
        return Updater(self.copy, self.add_at, index)

    def set(self, values: Array) -> Array:
        self.copy[self.index] = values
        return self.copy

    def add(self, values: Array) -> Array:
        self.add_at(self.copy, self.index, values)
        return self.copy


def repeat(count: int, iterate: Callable[[int, Names], Names], state: Names) -> Names:
    for index in range(count):
        state = iterate(index, state)
    return state


def public(*modules: ModuleType) -> Names:
    return {name: value for module in modules for name, value in vars(module).items()}


def with_level3(names: Names) -> Names:
    """Adds the routines that no peer names, by their usual compositions."""
    t, h, tril, where = names["_T"], names["_H"], names["tril"], names["where"]
    return names | {
        "gemm": lambda a, b, c, alpha, beta: alpha * (a @ b) + beta * c,
        "geam": lambda a, b, alpha, beta, transb: alpha * a + beta * t(b),
        "symm": lambda a, b: (tril(a) + t(tril(a, -1))) @ b,
        "hemm": lambda a, b: a @ b,
        "syrk": lambda a: a @ t(a),
        "herk": lambda a: a @ h(a),
        "syr2k": lambda a, b: (p := a @ t(b)) + t(p),
        "her2k": lambda a, b: (p := a @ h(b)) + h(p),
        "trmm": lambda a, b: a @ b,
        "find": lambda mask: names["argmax"](where(mask, 1, 0)),
        "merge": lambda a, b: names["sort"](names["concatenate"]([a, b])),
    }


def with_compositions(names: Names) -> Names:
    """Adds the special functions and distances that the peer lacks, from those that it has."""

    def stdtr(df: float, t: Array) -> Array:
        tail = names["betainc"](df / 2, 0.5, df / (df + t * t)) / 2
        return names["where"](t < 0, tail, 1 - tail)

    def cdist(p: Array, q: Array) -> Array:
        return names["sqrt"](((p[:, None, :] - q[None, :, :]) ** 2).sum(2))

    return {
        "stdtr": stdtr,
        "chdtrc": lambda df, x: names["gammaincc"](df / 2, x / 2),
        "gamma": lambda x: names["exp"](names["lgamma"](x)),  # of positive numbers
        "kv": lambda order, x: names[f"k{order}"](x),
        "cdist": cdist,
    } | names


SPECIAL = (
    *("erf", "erfc", "gamma", "gammainc", "gammaincc", "betainc", "ndtr", "ndtri", "log_ndtr"),
    *("stdtr", "chdtrc", "expit", "logsumexp", "j0", "j1", "y0", "y1", "i0", "i1", "kv"),
    *("k0", "k1"),
)


def like_numpy(xp: ModuleType, linalg: ModuleType, special: ModuleType) -> Names:
    def transposed(a: Array) -> Array:
        return xp.swapaxes(a, -1, -2)

    def adjoint(a: Array) -> Array:
        return transposed(a).conj() if xp.iscomplexobj(a) else transposed(a)

    def trsm(a: Array, b: Array, **options: Any) -> Array:
        if a.ndim > 2 and xp is np:  # SciPy has no batches
            return xp.linalg.solve(adjoint(a) if options else a, b)
        return linalg.solve_triangular(a, b, lower=True, **options)

    def cho_solve(lower: Array, b: Array) -> Array:
        return trsm(lower, trsm(lower, b), trans="C")

    def solve(a: Array, b: Array, assume: str = "general") -> Array:
        if assume == "spd" and a.ndim == 2:
            return cho_solve(xp.linalg.cholesky(a), b)
        return xp.linalg.solve(a, b)

    def lstsq(a: Array, b: Array) -> Array:
        # Faster than their own lstsq, which takes an SVD and has no batches.
        q, r = xp.linalg.qr(a)
        return xp.linalg.solve(r, adjoint(q) @ b)

    names = with_level3(
        public(xp.linalg, xp, xp.fft)
        | {name: getattr(special, name) for name in SPECIAL if hasattr(special, name)}
        | {
            "_T": transposed,
            "_H": adjoint,
            "_at": lambda x: Updater(x.copy(), xp.add.at),
            "_repeat": repeat,
            "lgamma": special.gammaln,
            "astype": lambda x, dtype: x.astype(dtype),
            "einsum": functools.partial(xp.einsum, optimize=True),
            "trace": functools.partial(xp.trace, axis1=-2, axis2=-1),
            "diagonal": functools.partial(xp.diagonal, axis1=-2, axis2=-1),
            "trsm": trsm,
            "solve_triangular": linalg.solve_triangular,
            "cho_solve": cho_solve,
            "solve": solve,
            "lstsq": lstsq,
            "svd": functools.partial(xp.linalg.svd, full_matrices=False),
            "svdvals": functools.partial(xp.linalg.svd, compute_uv=False),
            "expm": linalg.expm,
            "lu_factor": linalg.lu_factor,
            "lu_solve": lambda lu, pivots, b: linalg.lu_solve((lu, pivots), b),
        }
    )
    return with_compositions(names)


def numpy_library() -> Library:
    names = like_numpy(np, import_module("scipy.linalg"), import_module("scipy.special"))
    names["cdist"] = import_module("scipy.spatial.distance").cdist
    names["trapezoid"] = import_module("scipy.integrate").trapezoid  # NumPy's is from version 2
    draws = np.random.default_rng(0)
    names["rand"] = lambda shape, seed: draws.random(shape)
    names["randn"] = lambda shape, seed: draws.standard_normal(shape)
    return Library(lambda case: as_function(case, names), np.asarray, np.asarray, lambda _: None)


def cupy_library() -> Library:
    cupy = import_module("cupy")
    scipy = map(import_module, ("cupyx.scipy.linalg", "cupyx.scipy.special"))
    names = like_numpy(cupy, *scipy)
    names["rand"] = lambda shape, seed: cupy.random.random(shape)
    names["randn"] = lambda shape, seed: cupy.random.standard_normal(shape)

    def upload(host: Array) -> Array:
        array = cupy.empty(host.shape, host.dtype)
        array.set(host)
        return array

    return Library(
        lambda case: as_function(case, names),
        upload,
        cupy.asnumpy,
        lambda _: cupy.cuda.runtime.deviceSynchronize(),
        cupy.get_default_memory_pool().free_all_blocks,
        import_module("cupyx.scipy.sparse").csr_matrix,
    )


def jax_library() -> Library:
    jax = import_module("jax")
    jax.config.update("jax_enable_x64", True)
    # By default its float32 products round their operands to 11 bits.
    jax.config.update("jax_default_matmul_precision", "highest")
    names = like_numpy(*map(import_module, ("jax.numpy", "jax.scipy.linalg", "jax.scipy.special")))
    names["_at"] = lambda x: x.at
    names["bincount"] = lambda x, minlength: jax.numpy.bincount(x, length=minlength)
    names["_repeat"] = functools.partial(jax.lax.fori_loop, 0)
    names["rand"] = lambda shape, seed: jax.random.uniform(jax.random.key(seed), shape)
    names["randn"] = lambda shape, seed: jax.random.normal(jax.random.key(seed), shape)

    jax.tree_util.register_dataclass(SparseOperand, ["matrix", "transpose"], [])

    # Of its sparse formats, this is the one that calls cuSPARSE by default.
    def upload_csr(a: Any) -> Any:
        arrays = jax.device_put((a.data, a.indices, a.indptr))
        return import_module("jax.experimental.sparse").CSR(arrays, shape=a.shape)

    def prepare(instance: Instance) -> Function:
        jitted = jax.jit(as_function(instance, names))
        # The first call compiles it, once the number of entries is known.
        if any(source.kind in KINDS for source in instance.inputs):
            return cast(Function, jitted)
        shapes = [jax.ShapeDtypeStruct(x.shape, input_type(instance, x)) for x in instance.inputs]
        return cast(Function, jitted.lower(*shapes).compile())

    return Library(
        prepare, jax.device_put, np.asarray, jax.block_until_ready, upload_csr=upload_csr
    )


def torch_library() -> Library:
    torch = import_module("torch")
    torch.set_default_dtype(torch.float64)
    linalg, device = torch.linalg, "cuda" if torch.cuda.is_available() else "cpu"

    def on_device(constructor: Callable[..., Array]) -> Callable[..., Array]:
        return lambda *sizes, seed=None: constructor(*sizes, device=device)

    def as_columns(solver: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
        return lambda a, b: solver(a, b[:, None])[:, 0] if b.ndim == 1 else solver(a, b)

    cho_solve = as_columns(lambda lower, b: torch.cholesky_solve(b, lower))

    # The _ex forms do not wait for the device to report.
    def solve(a: Array, b: Array, assume: str = "general") -> Array:
        if assume == "spd":
            return cho_solve(linalg.cholesky_ex(a).L, b)
        return linalg.solve_ex(a, b).result

    def extreme(of_pairs: Callable[..., Array], bound: str) -> Callable[[Array, Array], Array]:
        return lambda a, b: of_pairs(a, b) if torch.is_tensor(b) else a.clamp(**{bound: b})

    def scan(function: Callable[..., Array]) -> Callable[..., Array]:
        return lambda x, axis=0: function(x, axis)

    def of_tensors(function: Callable[..., Array]) -> Callable[..., Array]:
        def call(*given: Array) -> Array:
            like = next(filter(torch.is_tensor, given))
            return function(*(x if torch.is_tensor(x) else like.new_full((), x) for x in given))

        return call

    def without_nan(function: Callable[..., Array], stand_in: float) -> Callable[..., Array]:
        return lambda x, axis: function(torch.where(x.isnan(), stand_in, x), axis)

    def nanvar(x: Array, axis: int | None = None) -> Array:
        return ((x - x.nanmean(axis, keepdim=True)) ** 2).nanmean(axis)

    def median(x: Array, axis: int = 0) -> Array:
        # Its own median is the lower of the middle two.
        return x.median(axis).values if x.shape[axis] % 2 else x.quantile(0.5, axis)

    def solve_triangular(a: Array, b: Array, lower: bool = False) -> Array:
        return linalg.solve_triangular(a, b, upper=not lower)

    def upload_csr(a: Any) -> Array:
        arrays = a.indptr, a.indices, a.data
        with warnings.catch_warnings():  # that sparse tensors are in beta
            warnings.simplefilter("ignore", UserWarning)
            return torch.sparse_csr_tensor(*arrays, a.shape, device=device)

    special = torch.special
    constructors = "zeros", "ones", "full", "eye", "arange", "linspace", "logspace", "rand", "randn"
    names = with_level3(
        public(torch)
        | {name: getattr(torch.fft, name) for name in torch.fft.__all__}
        | {name: getattr(linalg, name) for name in linalg.__dict__ if name.startswith("eig")}
        | {name: getattr(linalg, name) for name in ("qr", "svdvals", "pinv", "det", "slogdet")}
        | {name: getattr(linalg, name) for name in ("cond", "matrix_rank", "matrix_power")}
        | {name: getattr(special, name) for name in SPECIAL if hasattr(special, name)}
        | {name: getattr(special, f"bessel_{name}") for name in ("j0", "j1", "y0", "y1")}
        | {name: getattr(special, f"modified_bessel_{name}") for name in ("k0", "k1")}
        | {name: of_tensors(getattr(special, name)) for name in ("gammainc", "gammaincc")}
        | {name: on_device(getattr(torch, name)) for name in constructors}
        | {
            "hanning": on_device(functools.partial(torch.hann_window, periodic=False)),
            "hamming": on_device(functools.partial(torch.hamming_window, periodic=False)),
            "fftfreq": on_device(torch.fft.fftfreq),
            "rfftfreq": on_device(torch.fft.rfftfreq),
            "_T": lambda a: a.mT,
            "_H": lambda a: a.mH,
            "_at": lambda x: Updater(x.clone(), lambda x, rows, v: x.index_add_(0, rows, v)),
            "_repeat": repeat,
            "astype": lambda x, dtype: x.to(dtype),
            "min": torch.amin,
            "max": torch.amax,
            "minimum": extreme(torch.minimum, "max"),
            "maximum": extreme(torch.maximum, "min"),
            "var": functools.partial(torch.var, correction=0),
            "std": functools.partial(torch.std, correction=0),
            "norm": linalg.norm,
            "cdist": functools.partial(torch.cdist, compute_mode="donot_use_mm_for_euclid_dist"),
            "cross": linalg.cross,
            "hypot": of_tensors(torch.hypot),
            "logsumexp": lambda x, axis: x.logsumexp(axis),
            "nanmin": without_nan(torch.amin, torch.inf),
            "nanmax": without_nan(torch.amax, -torch.inf),
            "nanargmin": without_nan(torch.argmin, torch.inf),
            "nanargmax": without_nan(torch.argmax, -torch.inf),
            "nanvar": nanvar,
            "nanstd": lambda x, axis: nanvar(x, axis).sqrt(),
            "median": median,
            "percentile": lambda x, q: x.quantile(q / 100),
            "gradient": lambda x, axis: torch.gradient(x, dim=axis)[0],
            "histogram": lambda x, bins: (x.histc(bins),),
            "quantile": lambda x, q, axis: x.quantile(q, axis),
            "repeat": lambda x, count, axis: x.repeat_interleave(count, axis),
            "pad": lambda x, width: torch.nn.functional.pad(x, (width,) * (2 * x.ndim)),
            "flip": lambda x, axis: x.flip(axis),
            "solve_triangular": solve_triangular,
            "cumsum": scan(torch.cumsum),
            "cumprod": scan(torch.cumprod),
            "sort": lambda x, axis=-1: torch.sort(x, dim=axis, stable=True).values,
            "argsort": lambda x, axis=-1: torch.argsort(x, dim=axis, stable=True),
            "take": lambda x, indices, axis: x.index_select(axis, indices),
            "take_along_axis": lambda x, indices, axis: x.gather(axis, indices),
            "roll": lambda x, shift, axis: x.roll(shift, axis),
            "transpose": torch.permute,
            "trace": lambda a: a.diagonal(0, -2, -1).sum(-1),
            "diagonal": lambda a: a.diagonal(0, -2, -1),
            "trsm": as_columns(functools.partial(linalg.solve_triangular, upper=False)),
            "cho_solve": cho_solve,
            "solve": solve,
            "inv": lambda a: linalg.inv_ex(a).inverse,
            "cholesky": lambda a: linalg.cholesky_ex(a).L,
            "lstsq": lambda a, b: linalg.lstsq(a, b).solution,
            "svd": functools.partial(linalg.svd, full_matrices=False),
            "expm": linalg.matrix_exp,
            "lu_factor": lambda a: linalg.lu_factor_ex(a)[:2],
            "lu_solve": linalg.lu_solve,
        }
    )
    names = with_compositions(names)
    return Library(
        lambda case: as_function(case, names),
        lambda host: torch.from_numpy(host).to(device),
        lambda tensor: tensor.resolve_conj().cpu().numpy(),
        lambda _: torch.cuda.synchronize() if device == "cuda" else None,
        torch.cuda.empty_cache,
        upload_csr,
    )


LIBRARIES = {
    "cupy": cupy_library,
    "torch": torch_library,
    "jax": jax_library,
    "numpy": numpy_library,
}
