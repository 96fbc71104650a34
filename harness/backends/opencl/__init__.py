"""Any OpenCL device, through pyopencl. It runs the kernels that are written with portable.cuh."""
