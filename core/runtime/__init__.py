"""JIT compilation, SIMD, threads, hashing, ragged arrays and progress."""
