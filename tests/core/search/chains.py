def chain(length=12, ops=None, **kinds):
    """`abort=3` calls the fourth node `abort_3`."""
    names = {
        place: kind for kind, places in kinds.items() for place in ([places] if isinstance(places, int) else places)
    }
    ops = [(ops or {}).get(place, ("Tanh", "Sin", "Softsign")[place % 3]) for place in range(length)]
    nodes = [
        f"[{names.get(place, 'plain')}_{place}] t{place + 1} = {op}({f't{place}, t0' if op == 'Sub' else f't{place}'})"
        for place, op in enumerate(ops)
    ]
    return f"g (float[2,3] t0) => (float[2,3] t{length}) {{ {' '.join(nodes)} }}"
