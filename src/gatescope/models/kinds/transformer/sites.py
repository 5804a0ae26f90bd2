"""The heads, senders and receivers of a stack of attention layers."""

from gatescope.models.subject import Site


def layer_heads(layer: int, heads: int) -> list[str]:
    return [f"L{layer}H{head}" for head in range(heads)]


def all_heads(layers: int, heads: int) -> list[str]:
    return [name for layer in range(layers) for name in layer_heads(layer, heads)]


def senders(layers: int, heads: int, *, mlps: bool = False) -> dict[str, Site]:
    sites = {"embed": Site(0, ("embed",))}
    for layer in range(layers):
        names = layer_heads(layer, heads)
        sites[f"L{layer}"] = Site(layer + 1, tuple(names))
        sites |= {name: Site(layer + 1, (name,)) for name in names + [f"MLP{layer}"] * mlps}
    return sites


def receivers(layers: int, heads: int) -> dict[str, Site]:
    sites = {}
    for layer in range(layers):
        for side in "qkv":
            parts = [f"{name}.{side}" for name in layer_heads(layer, heads)]
            local = side == "q" and layer == layers - 1
            sites[f"L{layer}.{side}"] = Site(layer + 1, tuple(parts), local)
            sites |= {part: Site(layer + 1, (part,), local) for part in parts}
    return sites | {"logits": Site(layers + 1, ("logits",), local=True)}
