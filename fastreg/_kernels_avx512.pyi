from fastreg._kernels_baseline import *  # noqa: F403
