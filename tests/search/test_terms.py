"""Terms are simplified as they are built. Whatever they become, they must have the values of plain integers."""

from itertools import product
from random import Random

import pytest

from ptolab.search.symbolic import terms as x

A, B = (x.Variable("argument", name, number, bounds=(-3, 3)) for number, name in enumerate("ab"))


def random_term(random, depth):
    """A term, and the function of `a` and `b` that it stands for."""
    if not depth:
        n = random.randint(-3, 3)
        return random.choice([(A, lambda a, b: a), (B, lambda a, b: b), (n, lambda a, b: n)])
    (s, f), (t, g), n = random_term(random, depth - 1), random_term(random, depth - 1), random.randint(2, 4)
    return random.choice(
        [
            (x.sub(s, t), lambda *v: f(*v) - g(*v)),
            (x.mul(s, t), lambda *v: f(*v) * g(*v)),
            (x.mod(x.add(s, 1), n), lambda *v: (f(*v) + 1) % n),
            (x.floordiv(s, n), lambda *v: f(*v) // n),
            (x.minimum(s, t), lambda *v: min(f(*v), g(*v))),
            (x.less(s, t), lambda *v: int(f(*v) < g(*v))),
            (x.sub(n - 1, x.equals(s, t)), lambda *v: n - 1 - (f(*v) == g(*v))),
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_term_keeps_its_value_and_its_bounds(seed):
    random = Random(seed)
    for _ in range(60):
        term, function = random_term(random, 3)
        low, high = x.bounds(term)
        for a, b in product((-3, -1, 0, 1, 2), repeat=2):
            assert low <= x.substitute(term, {A: a, B: b}) == function(a, b) <= high


def test_arithmetic_on_truth_values_stays_linear():
    """A compiler writes `not p and not q` as a product, on which the solver would give up."""
    p, q = x.less(A, 0), x.equals(A, B)
    assert x.mul(x.mod(x.add(p, 1), 2), x.sub(1, q)) == x.all_of([x.negated(p), x.negated(q)])
