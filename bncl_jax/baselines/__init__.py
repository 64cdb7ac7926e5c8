"""The models that BNCL is compared with."""
