"""Fourier transforms against numpy.fft."""

import json

import numpy as np
import pytest
import scipy.fft
from test_fake_gpus import LAYER, fake  # noqa: F401

TYPES = ["float32", "float64", "complex64", "complex128"]
# Unlike NumPy 1, SciPy keeps single precision, as NumPy 2 does.
NUMPY = {**vars(np), **vars(scipy.fft)}


def noise(dtype, *shape):
    draws = np.random.default_rng(shape)
    x = draws.standard_normal(shape)
    return (x + 1j * draws.standard_normal(shape) if "complex" in dtype else x).astype(dtype)


def assert_close(found, expected, what=""):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), what
    bound = 30 * np.finfo(expected.dtype).eps * np.abs(expected).max(initial=0)
    assert np.abs(found - expected).max(initial=0) <= bound, what


def compare(runner, formulas, *options, **arrays):
    steps = {f"y{i}": formula for i, formula in enumerate(formulas)}
    runner.run(runner.formulas(steps, **arrays), "--no-sync", *options)
    results = runner.results()
    for name, formula in steps.items():
        assert_close(results[name], eval(formula, NUMPY, arrays), formula)


@pytest.mark.parametrize("dtype", TYPES)
def test_along_one_axis(device, dtype):
    names = ["fft", "ifft", "irfft"] + ([] if "complex" in dtype else ["rfft"])
    arguments = [
        "x",
        "x[1:]",
        "x[::-2], 12",
        "A, axis=0, norm='ortho'",
        "A[1:], norm='forward'",
        "A.T, n=5",
        "conj(A) * 2, 1",
        "T, axis=1",
        "T, 9, 0, None",
        "A[:0]",
        "A[:, :0], 4",
        "A[:, :1], n=2",
    ]
    formulas = [f"{name}({given})" for name in names for given in arguments]
    arrays = {"x": noise(dtype, 131), "A": noise(dtype, 6, 15), "T": noise(dtype, 3, 8, 5)}
    compare(device, [*formulas, "x", "A", "T"], **arrays)


@pytest.mark.parametrize("dtype", TYPES)
def test_over_several_axes(device, dtype):
    names = ["fft", "ifft", "irfft"] + ([] if "complex" in dtype else ["rfft"])
    arguments = [
        "2(T)",
        "2(T, axes=(0, 1), norm='ortho')",
        "2(T[0].T, s=(7, 7))",
        "n(T)",
        "n(T, (4, -1), (2, 0), 'forward')",
        "n(T, (3, 1), (0, 1))",
        "n(T[:1, :, :2])",
        "n(F)",
    ]
    formulas = [name + given for name in names for given in arguments]
    compare(device, [*formulas, "T"], T=noise(dtype, 3, 8, 5), F=noise(dtype, 2, 3, 4, 2, 3))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_long_and_prime_lengths(device, dtype):
    formulas = ["fft(x)", "irfft(rfft(x), 20011)", "irfft(rfft(x, 32768))", "irfft2(rfft2(A))"]
    formulas += ["rfft(B)", "irfft(B.T, 2 * 4099, 0)", "rfft(B, 3**9)", "irfft(x, 3**10)"]
    arrays = {"x": noise(dtype, 20011), "A": noise(dtype, 257, 262), "B": noise(dtype, 5, 9001)}
    if dtype == "float64":
        formulas += [
            "fft(C, axis=0)",
            "ifft(C[1:8193, 1:].conj(), axis=0)",
            "fft(C[5:8197, ::2], axis=0)",
        ]
        formulas += ["ifft(C.reshape(5, -1)[:, 3:8195])"]
        arrays["C"] = noise("complex128", 16384, 5)
    compare(device, formulas, **arrays)


def test_frequencies_shifts_windows_and_integers(device):
    formulas = [f"{f}({n})" for f in ("fftfreq", "rfftfreq") for n in ("1", "8", "7, d=0.1")]
    formulas += [f"{f}({n})" for f in ("hanning", "hamming") for n in (-1, 1, 2, 9, 16)]
    formulas += [f"{f}(A{a})" for f in ("fftshift", "ifftshift") for a in ("", ", 1", "[:0]")]
    formulas += ["fft(k)", "rfft(k > 2)", "irfft(k)", "fft(ones(4))"]
    compare(device, formulas, A=noise("float64", 5, 6), k=np.arange(6, dtype=np.int32))


def test_irfft_ignores_the_imaginary_parts_at_the_ends_and_a_nan_stays_in_its_signal(device):
    z = noise("complex128", 2, 513)
    expected = np.fft.irfft(z)
    z.imag[:, 0], z.imag[:, -1] = np.nan, np.inf
    x = noise("float64", 4, 15)
    x[1, 3] = np.nan
    results = device.compute({"y": "irfft(z)", "s": "rfft(x)"}, z=z, x=x)
    assert_close(results["y"], expected)
    assert np.isnan(results["s"][1]).all()
    assert_close(results["s"][[0, 2, 3]], np.fft.rfft(x[[0, 2, 3]]))


def test_in_a_loop(device):
    u, damping = noise("float64", 12, 16), np.exp(-0.1 * np.arange(9.0))
    device.data(u=u, damping=damping)
    loop = {"count": 50, "start": {"v": "u"}, "next": {"v": "irfft2(rfft2(v) * damping) + u"}}
    job = {
        "inputs": {"u": "in.h5:/u", "damping": "in.h5:/damping"},
        "steps": {"heat": {"loop": loop}},
        "output": {"file": "out.h5", "save": {"v": "heat.v"}},
    }
    assert "call by call" not in device.run(job).stderr
    v = u
    for _ in range(50):
        v = np.fft.irfft2(np.fft.rfft2(v) * damping) + u
    assert_close(device.results()["v"], v)


@pytest.mark.parametrize("options", [("--memory", "2M"), ("--devices", "0,0,0")])
def test_batches_are_cut_into_blocks(device, options):
    formulas = ["irfft(rfft(X) * h, 255)", "fft(X, axis=0)", "rfft(reshape(X, (50, -1)), axis=0)"]
    arrays = {"X": noise("float64", 2000, 255), "h": noise("complex128", 128)}
    compare(device, formulas, *options, **arrays)
    if options[0] == "--memory":
        plan = device.plan(device.formulas({"y": formulas[0]}, **arrays), *options)
        assert json.dumps(plan).count('"irfft"') > 2


def test_the_same_bits_twice_and_on_any_number_of_threads(device):
    job = device.formulas({"y": "irfft2(rfft2(X) ** 2)"}, X=noise("float32", 300, 500))
    found = []
    for threads in ("1", "2"):
        device.run(job, "--force", env={"OMP_NUM_THREADS": threads})
        found.append(device.results()["y"].tobytes())
    assert found[0] == found[1]


def test_a_filter_takes_the_normalisation_with_it(lapipe):
    steps = {"y": "ifft(fft(Z) * h)"}
    job = lapipe.formulas(steps, Z=noise("complex64", 8, 16), h=noise("complex64", 16))
    operations = [task["op"] for task in lapipe.plan(job)["tasks"] if task["kind"] == "compute"]
    assert len(operations) == 3, operations


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("fft(x, 0)", "fft needs at least one point, not 0"),
        ("fft(x[:0])", "fft needs at least one point, not 0"),
        ("irfft(x[:1])", "irfft needs at least one point, not 0"),
        ("fft(x[0])", "there is no axis -1 in shape ()"),
        ("fft2(x)", "there is no axis -2 in shape (4,)"),
        ("rfft(1j * x)", "rfft needs real numbers, not complex128"),
        ("fftn(x, (2, 2), 0)", "s needs a length for each of the 1 axes"),
        ("fftn(x, axes=(0, -1))", "axis 0 is named twice"),
        ("fft(x, norm=unit)", "'norm' cannot be 'unit'"),
        ("fft(x, 2**60)", "too large"),
        ("fftfreq(0)", "fftfreq needs at least one point, not 0"),
    ],
)
def test_mistakes(lapipe, formula, message):
    done = lapipe.check(lapipe.formulas({"y": formula}, x=np.ones(4)), status=None)
    assert done.status != 0 and message in done.stderr


@pytest.mark.skipif(not LAYER.exists(), reason="built without CUDA")
def test_each_gpu_has_its_own_plans(fake):  # noqa: F811
    formulas = ["irfft(rfft(X) * 2)", "fft(X, axis=0)"]
    arrays = {"X": noise("float64", 2000, 256)}
    options = "--devices", "0,1", "--memory", "4M"
    if fake.computes:
        compare(fake, formulas, *options, **arrays)
    else:
        fake.run(fake.formulas(dict(zip("ab", formulas, strict=True)), **arrays), *options)
