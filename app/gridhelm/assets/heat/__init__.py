"""Heat stores: rooms, a hot-water tank or a cold store, each with the electric unit that heats or cools it.

T' = T + (± COP × power − loss × (T − ambient) − draw) × Δt / kwh_per_degree
cost = discomfort price × Δt × how far the measured temperature is outside its band

Here power is what a unit draws. Its offer has the bus's sign, and so is negative.
"""
