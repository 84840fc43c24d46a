kogia_test(io checkpoint_test.cc config_test.cc configs.cc random_weights_test.cc)
