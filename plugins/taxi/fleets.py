"""What differs between the yellow and the green pipelines."""

from dataclasses import dataclass
from datetime import date


@dataclass(frozen=True, kw_only=True)
class Fleet:
    name: str
    dag_prefix: str
    pickup_column: str
    first_month: date
    """The first month whose file has zone ids."""
    min_rows: int
    max_outside_share: float
    lockdown_min_rows: int

    def row_floor(self, month: date) -> int:
        lockdown = date(2020, 4, 1) <= month <= date(2020, 7, 1)
        return self.lockdown_min_rows if lockdown else self.min_rows


# The smallest real months have 238,073 (yellow, 2020-04) and about 35,000 (green) rows. The largest
# shares of rows outside their month that were counted are 0.055% (yellow) and 0.089% (green).
YELLOW = Fleet(
    name="yellow",
    dag_prefix="taxi",
    pickup_column="tpep_pickup_datetime",
    first_month=date(2011, 1, 1),
    min_rows=1_000_000,
    max_outside_share=0.001,
    lockdown_min_rows=200_000,
)
GREEN = Fleet(
    name="green",
    dag_prefix="green",
    pickup_column="lpep_pickup_datetime",
    first_month=date(2014, 1, 1),
    min_rows=20_000,
    max_outside_share=0.005,
    lockdown_min_rows=20_000,
)
FLEETS = (YELLOW, GREEN)
