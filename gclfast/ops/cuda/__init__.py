"""The CUDA form of the products and sweeps: cuBLAS in bounded panels, with fused epilogues."""
