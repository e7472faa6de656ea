"""Sample Bayesian REX's posterior with NumPyro's NUTS, and save the draws and the time taken.

Runs in the peer's own environment, so it imports nothing from rlx. NUTS cannot cross a hard wall, so the
non-negativity of the worst episode's return is a steep sigmoid here.
"""

import argparse
import time

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.infer import MCMC, NUTS

CHAINS = 2
WALL_WIDTH = 0.002
"""As a share of the worst episode's feature norm."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features")
    parser.add_argument("out")
    parser.add_argument("--dense", action="store_true")
    parser.add_argument("--draws", type=int, default=5000)
    args = parser.parse_args()
    numpyro.set_host_device_count(CHAINS)
    features = np.loadtxt(args.features, delimiter=",")
    better, worse = np.tril_indices(len(features), -1)
    differences, wall = (
        jnp.array(features[better] - features[worse]),
        jnp.array(features[0] / np.linalg.norm(features[0])),
    )

    def potential(z: jax.Array) -> jax.Array:
        w = z / jnp.linalg.norm(z)
        return z @ z / 2 - jax.nn.log_sigmoid(differences @ w).sum() - jax.nn.log_sigmoid(wall @ w / WALL_WIDTH)

    started = time.perf_counter()
    kernel = NUTS(potential_fn=potential, dense_mass=args.dense)
    mcmc = MCMC(kernel, num_warmup=1000, num_samples=args.draws, num_chains=CHAINS, progress_bar=False)
    mcmc.run(jax.random.key(0), init_params=np.random.default_rng(0).normal(size=(CHAINS, features.shape[1])) + wall)
    z = np.asarray(mcmc.get_samples(group_by_chain=True))
    np.savez(args.out, weights=z / np.linalg.norm(z, axis=2, keepdims=True), seconds=time.perf_counter() - started)


if __name__ == "__main__":
    main()
