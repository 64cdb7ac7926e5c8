"""What a run prints."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track
from rich.table import Column, Table


class Display:
    """Markup is off, so that users' own text is printed as it is."""

    def __init__(self, quiet: bool = False, tensorboard: Path | None = None) -> None:
        self.tensorboard = tensorboard
        self.console = Console(quiet=quiet, markup=False, emoji=False, highlight=False)
        if not self.console.is_terminal:
            self.console.width = 200  # a log has no edge to wrap at

    def say(self, text: str) -> None:
        self.console.print(text, soft_wrap=True)

    def track(self, steps: int, description: str) -> Iterable[int]:
        shown = self.console.is_terminal and not self.console.quiet
        return track(range(steps), description, console=self.console, transient=True) if shown else range(steps)

    def epoch(self, line: dict[str, Any]) -> None:
        validation = f"  validation NDCG {line['validation']:.4f}" if "validation" in line else ""
        self.say(f"epoch {line['epoch']:3d}  loss {line['loss']:.4f}  {line['train_seconds']:.1f} s{validation}")

    def record(self, line: dict[str, Any], name: str) -> None:
        """Add an epoch to the TensorBoard files, if they are wanted. Each has its own file, so a kill damages none."""
        if self.tensorboard is None:
            return
        from tensorboardX import SummaryWriter

        scalars: dict[str, float] = {key: line[key] for key in ("loss", "train_seconds", "validation") if key in line}
        scalars |= {f"terms/{term}": value for term, value in line["terms"].items()}
        with SummaryWriter(str(self.tensorboard / name), filename_suffix=f".{line['epoch']:06d}") as writer:
            for tag, value in scalars.items():
                writer.add_scalar(tag, value, line["epoch"])

    def table(self, title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        table = Table(
            *(Column(name, overflow="fold") for name in header), title=title, title_justify="left", min_width=len(title)
        )
        for row in rows:
            table.add_row(*(f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in row))
        self.console.print(table)
