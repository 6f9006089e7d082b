"""The two exact engines, `search` and `maxsat`, and the local search that supplies them with incumbents."""
