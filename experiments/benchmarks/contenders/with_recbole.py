"""RecBole's models and loaders, in the barest loop that trains them."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.interaction import Interaction
from recbole.utils import get_model, init_seed

LONGEST_EPOCH = 15
"""Seconds. It trains a sequence model on every prefix, for many minutes an epoch, so that time is extrapolated."""
CHUNK = 512


class Contender:
    def __init__(self, job: dict[str, Any]) -> None:
        torch.set_num_threads(job["cores"])
        user, item = np.load(job["events"])
        Path("shop").mkdir()
        columns = {"user_id:token": user, "item_id:token": item, "timestamp:float": np.arange(len(user))}
        pd.DataFrame(columns).to_csv("shop/shop.inter", sep="\t", index=False)
        everything = {"split": {"RS": [1, 0, 0]}, "order": "TO", "group_by": "none", "mode": "full"}
        given = {"data_path": ".", "load_col": {"inter": ["user_id", "item_id", "timestamp"]}, "eval_args": everything}
        self.config = config = Config(job["model"], "shop", config_dict=given | job["settings"])
        init_seed(0, reproducibility=False)
        dataset = create_dataset(config)
        self.users = torch.as_tensor(dataset.token2id("user_id", np.unique(user).astype(str).tolist()))
        self.items = torch.as_tensor(dataset.token2id("item_id", item.astype(str).tolist()))
        self.codes = np.append(-1, dataset.field2id_token["item_id"][1:].astype(int))
        self.owner, self.loader = user, data_preparation(config, dataset)[0]
        self.model = get_model(job["model"])(config, self.loader.dataset).to(config["device"])
        self.optimiser = torch.optim.Adam(self.model.parameters(), config["learning_rate"])
        self.sequential = "item_id_list" in self.loader.dataset.inter_feat

    def epoch(self) -> float:
        began = time.time()
        self.model.train()
        for done, batch in enumerate(self.loader, 1):
            self.optimiser.zero_grad()
            self.model.calculate_loss(batch.to(self.config["device"])).backward()
            self.optimiser.step()
            if self.sequential and time.time() - began > LONGEST_EPOCH:
                return done / len(self.loader)
        return 1.0

    @torch.no_grad()
    def lists(self, k: int) -> np.ndarray:
        self.model.eval()
        stop, found = np.searchsorted(self.owner, np.arange(len(self.users) + 1)), []
        for first in range(0, len(self.users), CHUNK):
            ends = stop[first : first + CHUNK + 1]
            lengths = np.minimum(np.diff(ends), 50)
            places = np.arange(50)
            history = self.items[np.minimum((ends[1:] - lengths)[:, None] + places, len(self.items) - 1)]
            batch = {"user_id": self.users[first : first + CHUNK], "item_length": torch.as_tensor(lengths)}
            batch["item_id_list"] = history * torch.as_tensor(places < lengths[:, None])
            scores = self.model.full_sort_predict(Interaction(batch).to(self.config["device"])).view(len(lengths), -1)
            scores[:, 0] = -torch.inf
            scores[self.owner[ends[0] : ends[-1]] - first, self.items[ends[0] : ends[-1]]] = -torch.inf
            found.append(scores.topk(k).indices.cpu().numpy())
        return self.codes[np.concatenate(found)]
