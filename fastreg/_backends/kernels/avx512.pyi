from fastreg._backends.kernels.baseline import *  # noqa: F403
