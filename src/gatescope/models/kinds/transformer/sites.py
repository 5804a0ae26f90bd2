"""The heads, senders and receivers of a stack of attention layers.

Where MLPs are receivers a layer is two depths, since its MLP hears its heads.
"""

from gatescope.models.subject import Site


def layer_heads(layer: int, heads: int) -> list[str]:
    return [f"L{layer}H{head}" for head in range(heads)]


def all_heads(layers: int, heads: int) -> list[str]:
    return [name for layer in range(layers) for name in layer_heads(layer, heads)]


def senders(layers: int, heads: int, *, mlps: bool, depths: int) -> dict[str, Site]:
    sites = {"embed": Site(0, ("embed",))}
    for layer in range(layers):
        names, depth = layer_heads(layer, heads), depths * layer + 1
        sites[f"L{layer}"] = Site(depth, tuple(names))
        sites |= {name: Site(depth, (name,)) for name in names}
        if mlps:
            sites[f"MLP{layer}"] = Site(depths * (layer + 1), (f"MLP{layer}",))
    return sites


def receivers(layers: int, heads: int, *, mlps: bool) -> dict[str, Site]:
    sites, depths = {}, 2 if mlps else 1
    for layer in range(layers):
        depth, last = depths * layer + 1, layer == layers - 1
        for side in "qkv":
            parts = [f"{name}.{side}" for name in layer_heads(layer, heads)]
            local = last and side == "q"
            sites[f"L{layer}.{side}"] = Site(depth, tuple(parts), local)
            sites |= {part: Site(depth, (part,), local) for part in parts}
        if mlps:
            sites[f"MLP{layer}.in"] = Site(depth + 1, (f"MLP{layer}.in",), last)
    return sites | {"logits": Site(depths * layers + 1, ("logits",), local=True)}
