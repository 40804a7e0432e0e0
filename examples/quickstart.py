"""A small fit by both methods, and then a million correlated rows timed beside NumPy."""

import timeit

import numpy as np

import fastreg

print("fastreg {version}: {backend} backend, {isa}, {threads} threads".format(**fastreg.info()))

length_km = [5000, 5000, 2800, 350, 8851, 117]
cost = [4500, 50000, 21600, 38400, 120000, 252]  # thousands of person-years
print("\nThe cost of a wall, from its length")
for method in ("normal", "gd"):
    model = fastreg.fit(length_km, cost, method=method)
    line = f"{model.intercept_:.2f} + {model.coef_[0]:.4f} × km"
    print(f"  {method:>6}: {line}, so {model.predict(3169):,.0f} for 3,169 km")

rng = np.random.default_rng(0)
# Each row is a smooth spectrum with a little noise, so neighbouring features are much alike.
peaks = np.exp(-(((np.linspace(0, 1, 20) - np.linspace(0, 1, 5)[:, None]) / 0.3) ** 2))
X = rng.normal(size=(1_000_000, 5)) @ peaks + 4e-4 * rng.normal(size=(1_000_000, 20))
y = 3 + X @ rng.normal(size=20) + rng.normal(size=len(X))
design = np.column_stack([np.ones(len(X)), X])
fits = {
    "fastreg.fit": lambda: fastreg.fit(X, y).theta_,
    "numpy.linalg.lstsq": lambda: np.linalg.lstsq(design, y)[0],
}
condition = np.linalg.cond(np.corrcoef(X.T)) ** 0.5
print(f"\n1,000,000 rows and 20 features with a condition number of {condition:.0e}, best of three")
seconds = {name: min(timeit.repeat(fit, number=1, repeat=3)) for name, fit in fits.items()}
for name, taken in seconds.items():
    print(f"  {name:>18}: {1000 * taken:6.1f} ms")
ours, theirs = (fit() for fit in fits.values())
ratio = seconds["numpy.linalg.lstsq"] / seconds["fastreg.fit"]
print(f"  {ratio:.0f} times as fast; the coefficients differ by {abs(ours - theirs).max():.0e}")
