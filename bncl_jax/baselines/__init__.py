"""The models that BNCL is compared with. `docs/models.md` lists where each departs from its paper."""
