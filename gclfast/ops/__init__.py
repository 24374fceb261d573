"""The native kernels as differentiable functions of checked tensors."""
