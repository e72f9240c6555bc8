"""Exact nearest neighbours, and the projection that feeds them. Arrays in, arrays out.

`index` and `projection` are what callers use. An index `chains` identical references and gives the rest
to one of the `searchers`. That puts them in a float32 frame (`frames`), codes them in 8 bits (`quantizers`)
and packs them into `leaves`. The loops are in `kernels`, which `native` compiles and calls with `structs`.
"""
