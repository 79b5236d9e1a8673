"""Seeded C expressions over variables of every arithmetic type. None has undefined behaviour, given wrapping sums."""

VARIABLES = {
    "c": ("char", "-7"),
    "b": ("unsigned char", "200"),
    "s": ("short", "-300"),
    "n": ("int", "-1"),
    "big": ("int", "16777217"),
    "u": ("unsigned int", "3"),
    "l": ("long", "-5000000000"),
    "g": ("unsigned long", "2"),
    "f": ("float", "16777216.0f"),
    "d": ("double", "0.5"),
}
DECLARATIONS = " ".join(f"{kind} {name} = {value};" for name, (kind, value) in VARIABLES.items())
_LITERALS = ["0", "1", "3u", "7L", "0xffffffff", "4294967295", "2.5f", "0.5", "010"]
_OPERATORS = ["+", "-", "*", "<", "<", ">", "<=", ">=", "==", "!=", "&&", "||"]


def expression(choose, depth=3):
    """Brackets are left to chance, so that precedence matters."""
    if not depth or choose.random() < 0.15:
        return choose.choice([*VARIABLES, *VARIABLES, *_LITERALS])
    first, second, third = (expression(choose, depth - 1) for _ in range(3))
    binary = f"{first} {choose.choice(_OPERATORS)} {second}"
    cast = choose.choice(["double", "float"])
    others = [f"({first})", f"- {first}", f"!{first}", f"({cast})({first})", f"({first} != 0 ? {second} : {third})"]
    return choose.choice([binary] * 6 + [f"({binary})"] * 2 + others)
