"""Memory for the compilers that run side by side, and room for their temporary files."""

from cudafix.core.diagnosis.causes import make_finding
from cudafix.core.model.demands import GIGABYTE
from cudafix.core.model.fact import known
from cudafix.core.model.plan import Prepare
from cudafix.core.model.units import human_size
from cudafix.fixes.builds.job import Job
from cudafix.fixes.builds.remedy import NOTHING, Remedy, setting

_MEMORY_PER_UNKNOWN_JOB = 4 * GIGABYTE
_EXTRA_NINJA_JOBS = 2
_ROOM_FOR_LONG_BUILD = 4 * GIGABYTE
_ROOM_FOR_SHORT_BUILD = GIGABYTE // 4


def jobs_remedy(job: Job) -> Remedy:
    """Neither ninja nor a setup.py that counts free memory knows the cgroup's limit."""
    memory, now = known(job.snapshot.host.memory_available), _jobs_now(job)
    each = job.demands.memory_per_job or _MEMORY_PER_UNKNOWN_JOB
    fitting = max(1, memory // each) if memory else now
    if job.cause == "build-out-of-memory":
        problem, fitting = job.situation.finding, min(fitting, now // 2)
    elif memory and job.demands.memory_per_job and fitting < now and not _limits_itself(job):
        title = f"{now} compilers of up to {human_size(each)} each exceed {human_size(memory)} free"
        problem = make_finding("build-out-of-memory", title)
    else:
        return NOTHING
    if fitting < 1 and job.variables.get("NVCC_THREADS") == "1":
        blocked = "The build already runs one compiler at a time, and needs more memory than this."
        return Remedy("limit-build-jobs", findings=(problem,), blocked=blocked)
    jobs = max(1, fitting)
    edits = [setting("MAX_JOBS", jobs)]
    if not job.demands.torch:
        edits.append(setting("CMAKE_BUILD_PARALLEL_LEVEL", jobs))
    if jobs == 1:
        edits.append(setting("NVCC_THREADS", 1))
    title = f"Compile {jobs} {'file' if jobs == 1 else 'files'} at a time"
    return Remedy("limit-build-jobs", title, (problem,), edits=tuple(edits))


def _limits_itself(job: Job) -> bool:
    in_cgroup = known(job.snapshot.host.memory_limit)
    return job.demands.limits_jobs and not (in_cgroup or job.variables.get("MAX_JOBS"))


def _jobs_now(job: Job) -> int:
    stated = job.variables.get("MAX_JOBS", "")
    cpus = known(job.snapshot.host.cpus) or 1
    jobs = int(stated) if stated.isdecimal() and int(stated) else cpus + _EXTRA_NINJA_JOBS
    return min(jobs, job.demands.files or jobs)


def space_remedy(job: Job) -> Remedy:
    host = job.snapshot.host
    temporary, cache = known(host.temporary_space), known(host.cache_space)
    if not (temporary and cache) or temporary.device == cache.device:
        return NOTHING
    needed = _ROOM_FOR_LONG_BUILD if job.demands.long else _ROOM_FOR_SHORT_BUILD
    roomier = cache.free > max(needed, temporary.free)
    if job.cause == "cross-device-link" or (job.cause == "disk-full" and roomier):
        problem = job.situation.finding
    elif job.demands.cuda and temporary.free < needed and roomier:
        title = f"{temporary.folder} has {human_size(temporary.free)} free, too little to build in"
        problem = make_finding("disk-full", title)
    else:
        return NOTHING
    folder = job.situation.cache / "tmp"
    return Remedy(
        "move-temporary-folder",
        f"Keep temporary files in {folder}, which has {human_size(cache.free)} free",
        (problem,),
        (Prepare("Create the temporary folder", ("mkdir", "-p", str(folder)), folder),),
        (setting("TMPDIR", folder),),
    )
