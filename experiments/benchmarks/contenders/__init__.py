"""Each library behind one small interface. The peers run in their own environments, and import nothing of ours."""
