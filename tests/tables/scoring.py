"""Held-out errors of a default fit, and of scikit-learn's regressions on the same rows."""

import numpy as np
import pandas as pd
from sklearn.covariance import LedoitWolf
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import KFold

import gaussframe as gf
from tests.tables.simulated import tables

FALSE_ZEROS = [(22, 16), (21, 18), (21, 20), *((107, at) for at in (25, 26, 27, 29, 30, 31))]


def pharmaceutical(cases, raw=True):
    """The yield table, as published or with its nine false zeros emptied."""
    table = pd.read_csv(cases / "process-data/pharmaceutical-yield.csv")
    for row, at in () if raw else FALSE_ZEROS:
        table.loc[row, f"ManufacturingProcess{at}"] = np.nan
    return table


def ordinary(table):
    """The rows with no cell over five standard deviations from its column's mean."""
    return ~(abs(table - table.mean()) > 5 * table.std()).any(axis=1)


def flaviolin(cases):
    """The media and their response, with a column that marks replicates."""
    table = pd.read_csv(cases / "process-data/flaviolin-media.csv", index_col=0)
    media = table.filter(like="[mM]")
    return media.assign(OD340=table["OD340"], medium=media.groupby(list(media)).ngroup())


def splits(table, groups=None, seed=0, folds=10):
    """Past and new runs for each fold, with replicates kept together."""
    codes = np.arange(len(table)) if groups is None else table[groups].to_numpy()
    fold = np.random.default_rng(seed).permutation(codes.max() + 1)[codes] % folds
    return [(table[fold != at], table[fold == at]) for at in range(folds)]


def ours(past, new, target, **options):
    """For each new run: the error, whether the 95% interval held, and the anomaly p-value."""
    fitted = gf.fit(past, **options)
    out = fitted.predict(new, target)
    low, high = out.interval(0.95)
    held = new[target].between(low[target], high[target])
    p_values = fitted.anomalies(new)["p_value"]
    return pd.DataFrame({"error": out.mean[target] - new[target], "held": held, "p": p_values})


def peers(past, new, target):
    """Each peer's errors, on standardised columns with the mean in their empty cells."""
    past = past[past[target].notna()]
    past = past.loc[:, past.nunique() > 1]
    centre, scale = past.mean(), past.std()
    past, new = ((part[list(past)] - centre) / scale for part in (past, new))
    x, new_x = (part.drop(columns=target).fillna(0).to_numpy() for part in (past, new))
    y = past[target].to_numpy()
    cov = LedoitWolf().fit(np.column_stack([x, y])).covariance_
    predictions = {
        "BayesianRidge": BayesianRidge().fit(x, y).predict(new_x),
        "PLS": _pls(x, y).predict(new_x),
        "Ledoit-Wolf": new_x @ np.linalg.solve(cov[:-1, :-1], cov[:-1, -1]),
    }
    return pd.DataFrame(predictions).sub(new[target].to_numpy(), axis=0) * scale[target]


def _pls(x, y):
    """With up to five components, as many as five-fold cross-validation favours."""
    squares = 0
    for train, test in KFold(5, shuffle=True, random_state=0).split(x):
        model = PLSRegression(min(5, x.shape[1]), scale=False).fit(x[train], y[train])
        terms = model.transform(x[test]) * model.y_loadings_
        squares += ((terms.cumsum(axis=1) + y[train].mean() - y[test, None]) ** 2).sum(axis=0)
    return PLSRegression(1 + squares.argmin(), scale=False).fit(x, y)


def simulated(structure, rows, size, empty, seed):
    """Our scores and the peers' on one simulated table, in standard deviations of the target."""
    (past, new), target = tables(structure, rows, size, empty, seed), f"x{size - 1}"
    past[target], new[target] = (part[target] / new[target].std() for part in (past, new))
    return ours(past, new, target), peers(past, new, target)


def rmse(errors):
    return np.sqrt((errors**2).mean())
