import os

import pytest

from dactylo import DactyloError, runtime
from dactylo.runtime import onnxruntime


@pytest.mark.parametrize(("share", "cores"), [("2", 2), ("64", 8), ("0", 8), ("", 8)])
def test_a_worker_keeps_to_its_share_of_the_cores(monkeypatch, share, cores):
    monkeypatch.setattr(os, "environ", {"OMP_NUM_THREADS": share})
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    runtime.limit_tokenizer_threads()
    assert runtime.available_cores() == int(os.environ["RAYON_NUM_THREADS"]) == cores


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize(("listed", "cause"), [([], "CUDA build"), (["CUDA"], "cannot use a GPU")])
def test_without_a_working_gpu_auto_is_the_cpu_and_cuda_is_refused(monkeypatch, listed, cause):
    if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
        pytest.skip("this machine may have a GPU")
    providers = [f"{name}ExecutionProvider" for name in [*listed, "CPU"]]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: providers)
    monkeypatch.setattr(runtime, "_cuda_problem", runtime._cuda_problem.__wrapped__)
    assert not runtime.uses_cuda("auto")
    with pytest.raises(DactyloError, match=cause):
        runtime.uses_cuda("cuda")
    with pytest.raises(DactyloError, match="Choose from: auto, cpu, cuda"):
        runtime.uses_cuda("gpu")
