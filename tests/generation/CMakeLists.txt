kogia_test(generation drafts_test.cc generate_test.cc sampler_test.cc scheduler_test.cc
           ../engine/sequence_fixture.cc)
