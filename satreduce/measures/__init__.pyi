from .impurity import ClassMeasure as ClassMeasure
from .label_counts import (
    ClassCountMeasure as ClassCountMeasure,
    CountMeasure as CountMeasure,
    NeighbourhoodCountMeasure as NeighbourhoodCountMeasure,
)
from .losses import CLASS_LOSSES as CLASS_LOSSES, Loss as Loss, NeighbourDependencyLoss as NeighbourDependencyLoss
from .measure import Measure as Measure
from .neighbourhoods import IntervalMeasure as IntervalMeasure, NeighbourMeasure as NeighbourMeasure
from .pair_counts import (
    PairCounts as PairCounts,
    count_among_neighbours as count_among_neighbours,
    count_within_classes as count_within_classes,
)
