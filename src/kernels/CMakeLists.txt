kogia_layer(kernels SOURCES avx2.cc avx512.cc codebooks.cc dispatch.cc neon.cc plain.cc USES tensor)
set_target_properties(kogia_kernels PROPERTIES UNITY_BUILD OFF)  # each set includes the same headers
set_source_files_properties(plain.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
