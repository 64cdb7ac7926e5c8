"""The papers' studies: what each trains, and how its results are compared and written."""
