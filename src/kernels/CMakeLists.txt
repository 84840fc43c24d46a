kogia_layer(kernels SOURCES avx2.cc avx512.cc dispatch.cc neon.cc plain.cc USES tensor)
