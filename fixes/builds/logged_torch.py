"""The torch of a machine known only from its log, which may state nothing but torch's CUDA."""

from dataclasses import replace

from cudafix.core import data
from cudafix.core.model.fact import known
from cudafix.core.model.snapshot import Torch
from cudafix.core.session.situation import Situation
from cudafix.fixes.packages.implied import stated_version, with_implied_facts

_STATE_TORCHS_CUDA = ("toolkit-torch-mismatch", "bnb-binary-missing")


def with_logged_torch(situation: Situation) -> Situation:
    if situation.snapshot.probed:
        return situation
    situation = with_implied_facts(situation)
    cuda = stated_version(situation.finding, "needed")
    if situation.finding.cause not in _STATE_TORCHS_CUDA or cuda is None:
        return situation
    variant, logged = data.variant_of_cuda(cuda), known(situation.snapshot.torch)
    offering = [each.version for each in data.torch_releases() if variant in each.variants]
    if not offering:
        return situation
    version = logged.version if logged else offering[0]
    torch = Torch(version, variant, data.cuda_of_variant(variant) or cuda)
    return replace(situation, snapshot=replace(situation.snapshot, torch=torch))
