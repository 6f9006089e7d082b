"""The inner loops, compiled by numba. They work on plain arrays, and know nothing of tables or options.

`compiler` defines what a kernel is, `bits`, `simd` and `blocks` supply the instructions, and `branching` describes the
data structures of the tree searches. These conventions hold in all modules:

- A word is an unsigned 64-bit integer. A set of attributes is a bit set of `word_count` words, in which attribute `a`
  is bit `a & 63` of word `a >> 6`. A clause is such a set, and a cover is a set that intersects every clause.
- A pair of rows is packed into one word, as `row << 32 | other_row`.
- Docstrings give the shape of each array in parentheses. A scratch array may hold anything on entry.
- `work` is an estimate of running time in the units of `runtime.cost_model`. A kernel with a `work_quota` returns soon
  after reaching it, and a later call resumes.
- An index is cast to an unsigned type so that numba omits its test for a negative index.
- Hot loops avoid unpredictable branches. `x & -int64(condition)` is `x` if `condition` holds, and otherwise 0. A filter
  always writes its entry, and adds the condition to its output index.
"""
