"""Whether the measured powers add up and, if not, which single wrong sign or unit would explain it."""

from gridhelm.connect.paths import FieldPath, Values, dotted
from gridhelm.connect.site import SiteFacts

GRID: FieldPath = ("grid", "power_kw")
SUPPLYING = ("pv_kw", "grid", "batteries", "generators")
"""All other powers are drawn from the bus."""
TOLERANCE, TOLERANCE_KW = 0.1, 0.1
"""For conversion losses, and meters that are not read at the same moment."""
MISTAKES = {
    -1.0: "has the wrong sign; give it `factor = -1`",
    1e-3: 'is in W; give it `unit = "W"`',
    -1e-3: 'is in W and has the wrong sign; give it `unit = "W"` and `factor = -1`',
    1e3: "is 1000 times too small; is its `unit` right?",
}


def judge_balance(measured: Values, site: SiteFacts) -> tuple[bool, str]:
    """Whether nothing was found wrong, and what to tell the user."""
    if site.grid and GRID not in measured:
        return True, "The power balance was not checked: that needs a reading of grid.power_kw."
    feeds_kw = {
        path: value if path[0] in SUPPLYING else -value
        for path, value in measured.items()
        if path[0] in ("load_kw", "pv_kw") or path[-1] == "power_kw"
    }
    unmetered = [
        asset for asset in site.assets if asset[0] == "batteries" and (*asset, "power_kw") not in measured
    ]
    charge_kw, discharge_kw = (
        sum(site.assets[asset][limit] for asset in unmetered)
        for limit in ("charge_limit_kw", "discharge_limit_kw")
    )

    def closes(powers_kw: Values) -> bool:
        slack_kw = TOLERANCE_KW + TOLERANCE * max(map(abs, powers_kw.values()), default=0)
        return bool(-discharge_kw - slack_kw <= sum(powers_kw.values()) <= charge_kw + slack_kw)

    gap_kw = sum(feeds_kw.values())
    if closes(feeds_kw):
        if unmetered:
            return True, (
                f"The power balance closes if the batteries now {'charge' if gap_kw > 0 else 'discharge'} at "
                f"{abs(gap_kw):.2f} kW. To check that, give a reading of {dotted(unmetered[0])}.power_kw."
            )
        return True, f"The power balance closes within {abs(gap_kw):.2f} kW."
    causes = [
        f"{dotted(path)} {mistake}"
        for path, power_kw in feeds_kw.items()
        for factor, mistake in MISTAKES.items()
        if closes(feeds_kw | {path: power_kw * factor})
    ]
    loads = [path for path in feeds_kw if path[0] not in (*SUPPLYING, "load_kw")]
    if loads and closes(feeds_kw | dict.fromkeys(loads, 0.0)):
        causes.append(
            f"load_kw includes {', '.join(dotted(path[:2]) for path in loads)}, and must leave that out"
        )
    found = (
        "It would close if " + ",\n  or if ".join(causes) if causes else "No single sign or unit explains it"
    )
    side = "supply exceeds demand" if gap_kw > 0 else "demand exceeds supply"
    return False, f"The power balance does not close: {side} by {abs(gap_kw):,.2f} kW.\n  {found}."
