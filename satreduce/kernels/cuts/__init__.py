"""The kernels that choose cuts of numeric attributes. They are compiled on first use.

The candidate cuts of all attributes are numbered consecutively, and those of one attribute ascend. A cell's position is
the number of its attribute's first cut plus the rank of its value, or -1 if the value is missing. A cut separates two
cells iff `0 <= lower position <= cut < higher position`, so a pair of rows has one half-open interval of cuts for each
attribute.

    offsets        (attribute_count + 1,)        Attribute a has the cuts `offsets[a]:offsets[a + 1]`.
    positions      (attribute_count, row_count)
    row_positions  (row_count, attribute_count)  The transpose.
"""
