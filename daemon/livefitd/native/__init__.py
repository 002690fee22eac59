"""What numba needs to compile readable kernels: decorators, structs, memory and vectors."""
