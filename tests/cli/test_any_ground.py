import json
import re
from statistics import fmean

import numpy as np
import pytest
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from hsizoo.cli import build
from hsizoo.configs import CONF, options
from tests.zoo import toy_arrays


@pytest.mark.slow
def test_the_report_sets_spreadnet_beside_its_best_peer_on_each_scene(hsizoo, toy, tmp_path):
    cube = toy_arrays(rows=24, cols=21)[0]
    np.save("noisy.npy", cube + np.random.default_rng(0).normal(0, 4000, cube.shape))
    sweep = "data.cube=cube.npy,noisy.npy", "model=spreadnet,lda", "split=count", "hydra.sweep.dir=runs"
    hsizoo("train", "-m", *(word for word in toy if not word.startswith(("model", "split", "data.cube"))), *sweep)
    assert "OA lead" in hsizoo("report", "runs=runs").out
    results = [json.loads((tmp_path / f"runs/{job}/result.json").read_bytes()) for job in range(4)]
    oa = {(each["scene"]["name"], each["method"]): 100 * each["metrics"]["oa"] for each in results}
    lead = fmean(oa[name, "spreadnet"] - oa[name, "lda"] for name in ("cube", "noisy"))
    last = re.search(r"Mean.*", (tmp_path / "runs/report/across.md").read_text("utf-8"))[0]
    assert lead > 1
    assert f"{lead:+.1f}" in last


@pytest.mark.parametrize("task", options("task"))
def test_each_task_opens_its_scene_and_splits_it(task, real_data):
    with initialize_config_dir(str(CONF), version_base=None):
        config = compose("train", ["experiment=any_ground", f"+task={task}", f"scenes={real_data}"])
    campaign = build.campaign(OmegaConf.to_container(config.data, resolve=True))
    split = build.split_rule(OmegaConf.to_container(config.split, resolve=True))(campaign)
    assert task.startswith(campaign.name)
    assert len(np.unique(split.train.targets)) == len(campaign.legend)
    assert len(split.test) > 20
