"""The published layouts that need more than the usual column names, as data."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Layout:
    """What a file does not say of itself."""

    header: tuple[str, ...] = ()
    """The columns of a file without a header; or, in `SIGNED`, the columns by which the layout is known."""
    roles: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The columns for a role, where the usual spellings would miss them. Several are joined with a hyphen."""
    date_format: str | None = None
    shared_clock: bool = True
    """False where the time column counts each user's own orders."""
    needs_sample: bool = False
    """The whole published file is past the limit on rows."""


PLAIN = Layout()

HEADERLESS = {
    "amazon2014": Layout(("user", "item", "rating", "timestamp")),
    "amazon2018": Layout(("item", "user", "rating", "timestamp")),
    "movielens": Layout(("user", "item", "rating", "timestamp")),
}

DOUBLE_COLON = {4: HEADERLESS["movielens"], 3: Layout(("item", "title", "genres"))}
"""MovieLens's ratings.dat and movies.dat, by their number of columns."""

SIGNED = {
    "Ta-Feng": Layout(
        ("TRANSACTION_DT", "CUSTOMER_ID", "PRODUCT_SUBCLASS", "PRODUCT_ID"),
        {"time": ("TRANSACTION_DT",)},
        date_format="month-first",
    ),
    "ValuedShoppers sample": Layout(
        ("CUSTOMER_ID", "ORDER_NUMBER", "MATERIAL_NUMBER"),
        {"basket": ("ORDER_NUMBER",), "time": ("ORDER_NUMBER",)},
        shared_clock=False,
    ),
    "Kaggle ValuedShoppers": Layout(
        ("id", "chain", "dept", "category", "company", "brand", "date"),
        {"user": ("id",), "item": ("dept", "category", "brand", "company"), "category": ("category",)},
        needs_sample=True,
    ),
    "Kaggle Instacart": Layout(
        ("user_id", "order_id", "order_number", "product_id", "eval_set"),
        {"time": ("order_number",)},
        shared_clock=False,
    ),
}
