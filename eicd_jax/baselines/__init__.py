"""The models that EICD-Rec is compared with. `docs/models.md` lists where each departs from its paper."""
