import pytest
from machine.staging import script, write

from cudafix.core.machine.host import probe_host
from cudafix.core.machine.probe import probe
from cudafix.core.machine.variables import relevant_variables
from cudafix.core.model.fact import Absent, Unknown
from cudafix.core.model.snapshot import Slurm

GIB = 1 << 30


@pytest.fixture
def host(tmp_path, environ):
    def with_files(files, **variables):
        for name, content in files.items():
            write(tmp_path / name, str(content))
        return probe_host(environ | variables, tmp_path)

    return with_files


def test_the_distribution_and_wsl(host):
    found = host(
        {
            "etc/os-release": 'ID="rocky"\nID_LIKE="rhel fedora"\nVERSION_ID="9.4"\n',
            "proc/sys/kernel/osrelease": "5.15.1-microsoft-standard-WSL2\n",
            "run/systemd/container": "wsl\n",
        }
    )
    assert (found.distribution, found.distribution_like) == ("rocky", ("rhel", "fedora"))
    assert found.wsl and isinstance(found.container, Absent)
    assert isinstance(found.memory_available, Unknown)


@pytest.mark.parametrize(
    "files, variables, kind",
    [
        ({".dockerenv": ""}, {}, "docker"),
        ({".dockerenv": ""}, {"KUBERNETES_SERVICE_HOST": "x"}, "kubernetes"),
        ({"run/.containerenv": ""}, {}, "podman"),
        ({}, {"SINGULARITY_CONTAINER": "a.sif"}, "apptainer"),
        ({}, {"container": "lxc"}, "lxc"),
    ],
)
def test_containers(files, variables, kind, host):
    assert host(files, **variables).container == kind


def test_slurm(host, tmp_path):
    assert isinstance(host({}).slurm, Absent)
    script(tmp_path / "bin/sbatch", "")
    assert host({}).slurm == Slurm()
    assert host({}, SLURM_JOB_ID="7").slurm == Slurm("7", False)
    assert host({}, SLURM_JOB_ID="7", SLURM_STEP_GPUS="0").slurm == Slurm("7", True)


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/job/step\n",
            "sys/fs/cgroup/job/step/memory.max": "max",
            "sys/fs/cgroup/job/memory.max": 8 * GIB,
            "sys/fs/cgroup/job/memory.current": 5 * GIB,
            "sys/fs/cgroup/job/memory.stat": f"active_file 1\ninactive_file {2 * GIB}\n",
            "sys/fs/cgroup/job/cpu.max": "50000 100000",
        },
        {
            "proc/self/cgroup": "4:memory:/docker/x\n1:cpu,cpuacct:/docker/x\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": 8 * GIB,
            "sys/fs/cgroup/memory/memory.usage_in_bytes": 3 * GIB,
            "sys/fs/cgroup/cpu/cpu.cfs_quota_us": 100000,
            "sys/fs/cgroup/cpu/cpu.cfs_period_us": 100000,
        },
    ],
)
def test_limits_are_the_cgroups(files, host):
    found = host({"proc/meminfo": f"MemTotal: {GIB} kB\nMemAvailable: {GIB} kB\n", **files})
    assert (found.memory_available, found.memory_limit, found.cpus) == (5 * GIB, 8 * GIB, 1)


def test_a_missing_home_and_an_empty_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path / "gone"))
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    snapshot = probe(Absent("no Python"), {})
    assert snapshot.host.cache_space.folder.is_relative_to(tmp_path)
    assert snapshot.torch == Unknown("no Python")


def test_variables_are_those_that_matter_without_secrets():
    kept = dict.fromkeys(
        "PATH LD_PRELOAD CUDA_VISIBLE_DEVICES CXX CPATH TORCH_CUDA_ARCH_LIST BNB_CUDA_VERSION "
        "MAX_JOBS MAMBA_SKIP_CUDA_BUILD FORCE_CUDA CUDAARCHS PYTORCH_NVCC".split(),
        "",
    )
    dropped = "HF_TOKEN NVIDIA_API_KEY UV_INDEX_X_PASSWORD UV_PUBLISH_TOKEN EDITOR".split()
    assert relevant_variables(kept | dict.fromkeys(dropped, "hunter2")) == kept
    urls = {"PIP_INDEX_URL": "https://me:hunter2@h/simple", "https_proxy": "me:hunter2@proxy:80"}
    assert relevant_variables(urls).keys() == urls.keys()
    assert "hunter2" not in str(relevant_variables(urls))
