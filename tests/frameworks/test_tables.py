import pytest
from packaging.version import Version

from cudafix.core import data
from cudafix.core.data.files import Row, load, read_table


@pytest.mark.parametrize(
    ("name", "capability"),
    [
        ("NVIDIA A10", 86),
        ("NVIDIA A100-SXM4-80GB", 80),
        ("NVIDIA RTX A1000 Laptop GPU", 86),
        ("Quadro RTX 5000", 75),
        ("NVIDIA RTX 5000 Ada Generation", 89),
        ("NVIDIA RTX PRO 5000 Blackwell", 120),
        ("NVIDIA GeForce RTX 3050 A Laptop GPU", 89),
        ("Tesla K40m", 35),
        ("Radeon RX 7900", None),
    ],
)
def test_gpu_names(name, capability):
    assert data.capability_of_name(name) == capability


@pytest.mark.parametrize(
    ("capability", "archs", "ptx", "runs"),
    [
        (89, [86], [], True),
        (80, [86], [], False),
        (120, [90, 100], [], False),
        (120, [90], [90], True),
        (87, [80, 86], [], False),
        (89, [87], [], False),
    ],
)
def test_which_code_runs_where(capability, archs, ptx, runs):
    assert data.runs_on(capability, archs, ptx) == runs


def test_drivers():
    assert data.cuda_of_driver("535.104.05") == Version("12.2")
    assert data.cuda_of_driver("565.57") == Version("12.6")
    assert data.cuda_of_driver("unknown") is None
    assert data.minimum_driver(Version("12.8")) == 525


def test_components_name_their_wheels_for_each_major():
    cublas = data.component_of_library("libcublasLt.so.12")
    assert (cublas.wheel(12), cublas.folder(12)) == ("nvidia-cublas-cu12", "nvidia/cublas")
    assert (cublas.wheel(13), cublas.folder(13)) == ("nvidia-cublas", "nvidia/cu13")
    assert data.component_of_library("libcudnn_ops.so.9").wheel(13) == "nvidia-cudnn-cu13"
    assert data.component_of_header("thrust/sort.h").name == "cccl"
    assert data.cuda_majors_of_soname("libcusparse.so.12") == (12, 13)


def test_every_published_build_has_kernels_that_its_cuda_can_compile():
    for release in data.torch_releases():
        assert release.default_variant() in release.variants
        for variant in release.variants:
            cuda = data.cuda_release(data.cuda_of_variant(variant))
            assert set(data.torch_build(release.version, variant).archs) <= set(cuda.archs)


@pytest.mark.parametrize("name", ["gpus", "cuda", "torch", "releases"])
def test_tables_carry_their_sources_and_date(name):
    table = read_table("cudafix.core.data", f"{name}.toml")
    assert table["format"] == 1
    assert table["checked_on"]
    assert table.keys() & {"source", "sources"}


def test_a_key_that_nothing_reads_is_refused():
    class Misspelt(Row):
        fromat: int = 1

    with pytest.raises(ValueError, match="gpus.toml: .* unknown field `format`"):
        load("gpus", Misspelt)


def test_orin_needs_cuda_11_4():
    first = next(each for each in data.cuda_releases() if 87 in each.archs)
    assert first.version == data.generation(87).first_cuda == Version("11.4")
