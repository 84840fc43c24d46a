kogia_test(engine disk_cache_test.cc plan_test.cc rewind_test.cc sequence_fixture.cc
           benchmark_test.cc residency_test.cc
           divergence_test.cc generate_test.cc gguf_test.cc invariance_test.cc model_test.cc parity_test.cc releases_test.cc
           sampler_test.cc)
