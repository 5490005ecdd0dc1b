"""The demonstration: how each measurement narrows the titer of a cell culture."""

from gaussframe import Above, Gaussian, Table

READINGS = {"VCD": 20, "Glucose": 5, "pH": 7.1, "Temp": 35}


def culture() -> Gaussian:
    """An illustrative model of antibody production in CHO cells; it is not measured data."""
    return Gaussian(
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


def main() -> None:
    prior = belief = culture()
    steps = {"nothing": prior}
    for name, value in READINGS.items():
        belief = belief | {name: value}
        steps[f"{'and ' if len(steps) > 1 else ''}{name} {value}"] = belief

    def row(given: str, belief: Gaussian) -> dict[str, str]:
        low, high = belief.interval(0.95)
        return {
            "given": given,
            "Titer": f"{belief.mean['Titer']:.2f}",
            "sd": f"{belief.std['Titer']:.2f}",
            "95% interval": f"{low['Titer']:.2f} to {high['Titer']:.2f}",
            "variance removed": f"{1 - (belief.std['Titer'] / prior.std['Titer']) ** 2:5.1%}",
            "P(Titer > 5)": f"{belief.probability({'Titer': Above(5)}):.2f}",
        }

    rows = [row(*step) for step in steps.items()]
    print("Antibody titer (g/L) in an illustrative CHO culture, as measurements come in:\n")
    print(Table({column: [row[column] for row in rows] for column in rows[0]}))
    print("\nWhat to measure first:\n")
    print(prior.explain("Titer", shapley=True))


if __name__ == "__main__":
    main()
