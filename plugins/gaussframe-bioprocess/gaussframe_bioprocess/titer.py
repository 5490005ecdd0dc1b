"""The worked example of antibody titer."""

import gaussframe as gf


def cho_titer() -> gf.Gaussian:
    """Temperature, pH, glucose, cell density and titer in a CHO culture.

    The numbers are illustrative, not measured.

    >>> round((cho_titer() | {"VCD": 20}).mean["Titer"], 2)
    4.46
    """
    return gf.Gaussian(
        {"Temp": 36.5, "pH": 7.0, "Glucose": 4.0, "VCD": 15.0, "Titer": 3.5},
        std={"Temp": 1.5, "pH": 0.15, "Glucose": 1.5, "VCD": 5.0, "Titer": 1.2},
        corr=[
            [1.00, 0.15, -0.25, 0.30, -0.20],
            [0.15, 1.00, -0.20, 0.35, 0.40],
            [-0.25, -0.20, 1.00, 0.45, 0.30],
            [0.30, 0.35, 0.45, 1.00, 0.80],
            [-0.20, 0.40, 0.30, 0.80, 1.00],
        ],
        units={"Temp": "°C", "Glucose": "g/L", "VCD": "10⁶ cells/mL", "Titer": "g/L"},
    )
