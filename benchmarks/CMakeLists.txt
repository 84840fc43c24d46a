add_custom_target(kogia_benchmarks)
foreach(program IN ITEMS measure_gpu measure_kernels measure_look_up measure_recomputing
                         measure_speculation measure_training write_random_checkpoint)
  add_executable(${program} EXCLUDE_FROM_ALL ${program}.cc)
  kogia_settings(${program})
  target_link_libraries(${program} PRIVATE kogia_analysis kogia_scheduling)
  add_dependencies(kogia_benchmarks ${program})
endforeach()
target_link_libraries(measure_training PRIVATE kogia_train)
