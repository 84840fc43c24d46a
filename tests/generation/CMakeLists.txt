kogia_test(generation drafts_test.cc generate_test.cc sampler_test.cc scheduler_test.cc
           module_drafter_test.cc ../engine/sequence_fixture.cc)
target_link_libraries(generation_test PRIVATE kogia_convert)
