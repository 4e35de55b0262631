def feet(fathoms: float) -> float:
    return fathoms * 6
