kogia_test(train evaluate_test.cc finetuning_test.cc optimizer_test.cc peft_test.cc
           reference_test.cc run_test.cc unused_keys_test.cc)

# Every rank runs every test, as in tests/cluster.
if(kogia_mpirun)
  kogia_test_program(train_cluster_test cluster_test.cc ../cluster/main.cc)
  target_link_libraries(train_cluster_test PRIVATE kogia_train)
  foreach(ranks 2 4)
    add_test(NAME TrainingCluster.Of${ranks}
             COMMAND ${kogia_mpirun} -n ${ranks} $<TARGET_FILE:train_cluster_test>)
    set_tests_properties(TrainingCluster.Of${ranks} PROPERTIES LABELS train PROCESSORS 2)
  endforeach()
endif()
