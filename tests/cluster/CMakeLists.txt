# Every rank runs every test, so these are not found and started one by one.
kogia_test_program(cluster_test main.cc parity_test.cc plan_test.cc sequences_test.cc
                   ../runtime/sequence_fixture.cc)
target_link_libraries(cluster_test PRIVATE kogia_analysis kogia_scheduling)
if(kogia_mpirun)
  foreach(ranks 2 3 4)
    add_test(NAME Cluster.Of${ranks} COMMAND ${kogia_mpirun} -n ${ranks} $<TARGET_FILE:cluster_test>)
    set_tests_properties(Cluster.Of${ranks} PROPERTIES LABELS cluster PROCESSORS 2)
  endforeach()
endif()

cmake_host_system_information(RESULT cores QUERY NUMBER_OF_PHYSICAL_CORES)
if(kogia_mpirun AND CMAKE_SYSTEM_NAME STREQUAL Linux AND cores GREATER 1)
  kogia_test_program(binding_test binding_test.cc)
  target_link_libraries(binding_test PRIVATE kogia_comm)
  function(kogia_binding_test name test)
    add_test(NAME Binding.${test}/${name}
             COMMAND ${kogia_mpirun} ${ARGN} $<TARGET_FILE:binding_test> --gtest_filter=*.${test})
    set_tests_properties(Binding.${test}/${name} PROPERTIES LABELS cluster
                         ENVIRONMENT PRTE_MCA_rmaps_default_mapping_policy=core)
  endfunction()
  file(CONFIGURE OUTPUT rankfile CONTENT "rank 0=localhost slot=0\n")
  # On two cores, only a single rank shows the difference.
  kogia_binding_test(default IsUndone -n 1)
  kogia_binding_test(by_node IsUndone -n 1 --map-by node)
  kogia_binding_test(bind_to IsKept -n 1 --bind-to core)
  kogia_binding_test(pe IsKept -n 1 --map-by slot:PE=1)
  kogia_binding_test(cpu_set IsKept -n 1 --cpu-set 0)
  kogia_binding_test(rankfile IsKept -n 1 --rankfile rankfile)
  kogia_binding_test(two_ranks AWrappersIsKept -n 2)
endif()
